"""Progress bars and status lines on standard error. They are shown only if that is a terminal.

rich is imported only then, so that a command in a script starts sooner.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...escaping import escape_unprintable


@contextmanager
def show_file_progress(path: Path, description: str, *, enabled: bool = True) -> Iterator[Callable[[int], None]]:
    """Show a progress bar during the block, and yield the callback that takes the number of bytes read of `path`."""
    if not (enabled and sys.stderr.isatty()):
        yield lambda byte_count: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(f"{description} {escape_unprintable(path.name)}", total=path.stat().st_size or None)
        yield lambda byte_count: bar.update(task, completed=byte_count)


@contextmanager
def show_status_line(get_text: Callable[[], str]) -> Iterator[None]:
    """Show the result of `get_text`, refreshed twice a second, during a block of unknown duration."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(
        console=Console(stderr=True),
        get_renderable=lambda: Text(get_text(), no_wrap=True),
        refresh_per_second=2,
        transient=True,
        redirect_stdout=False,
    ):
        yield
