"""Tunes the C allocator for the commands that stream a capture in batches."""

_LARGE_BLOCK_BYTES = 30 << 20  # glibc adapts its thresholds to blocks of up to 32 MB


def raise_malloc_thresholds() -> None:
    """Allocate and free one large block, whose pages are never touched.

    glibc then reuses the buffers of one batch for the next, instead of unmapping them, which halves the page faults.
    """
    bytes(_LARGE_BLOCK_BYTES)
