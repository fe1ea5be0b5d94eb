"""`python -m disworld.node` is the same as `disworld`."""

from .cli import main

main()
