"""`disworld precompile`: fills the cache of kernels, as when a container image is built."""

from ...kernels import load_node_kernels


def precompile_kernels() -> None:
    """Compile now, so that no later start has to.

    The machine code is cached in the user's cache directory, or in DISWORLD_CACHE_DIR. It is for this machine's CPU,
    unless DISWORLD_CPU names a family such as x86-64-v3.
    """
    load_node_kernels(require_cache=True)
