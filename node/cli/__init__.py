"""The `disworld` command. This module imports nothing slow, so that Ctrl-C is handled from the start."""

import os
import sys


def main() -> None:
    """Run the command that `sys.argv` names, and exit with its status."""
    # By default, each of numpy's BLAS threads spins for about 0.1 s after it starts, and slows the main thread.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    try:
        from ..signals import install_interrupt_handler

        install_interrupt_handler()

        from .application import run_application

        run_application()
    except KeyboardInterrupt:
        sys.exit(130)


def __getattr__(name: str) -> object:
    """Import the typer application on first use."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .application import app

    return app
