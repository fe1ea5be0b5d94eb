"""The life cycle of a command's node: opening it, logging its addresses, running it and writing its results."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from ...components import Entity, Transport
from ...components.settings import to_string_list
from ...components.snapshot import iter_snapshot_json
from ..node import Node
from ..plugins import find_plugins
from ..recording import recording
from ..signals import signal_guard
from ..window import has_display, require_display, show
from .gc_freeze import GcFreezer
from .messages import UsageError, convert_usage_errors, log, suppress_interrupts
from .options import NodeOptions, check_duration
from .result_kinds import is_snapshot_file, is_stats_file
from .results import ResultFile
from .streams import ClosedOutputPolicy, OutputClosedError, get_closed_output_policy, use_closed_output_policy


@contextmanager
def open_node(options: NodeOptions, *, transmits: bool, transport: Transport | None = None) -> Iterator[Node]:
    """Yield the node that `options` describe. On exit, close it and write its results.

    Ctrl-C and SIGTERM end the block without an error, but not before the node's first frame. If the command
    `transmits`, a node that sends only to localhost also ignores other hosts. `transport` replaces the configured one.
    """
    settings = options.load_settings()
    check_duration(options.duration)
    if settings.offline and options.duration is None and transport is None:
        raise UsageError("--offline runs as fast as it can, so it needs a --duration")
    if options.window:
        if not has_display():
            raise OSError("there is no display to open a window on; leave out --window")
        require_display()
    with convert_usage_errors():
        node = Node(settings, transport=transport)
    # The recording is closed after the node, so that it includes the deactivation PDUs.
    with ExitStack() as recording_stack, node:
        if options.record:
            recording_stack.enter_context(recording(node, options.record, overwrite=options.overwrite))
        node.add(GcFreezer(), critical=True)
        if transmits:
            node.transport.restrict_to_localhost()
        results = []
        if options.snapshot:
            results.append(ResultFile(options.snapshot, lambda: iter_snapshot_json(node.world), is_snapshot_file))
        policy = get_closed_output_policy()
        if policy is ClosedOutputPolicy.DISCARD or find_plugins(to_string_list(settings.plugin)).systems:
            policy = ClosedOutputPolicy.DISCARD_AND_LOG
        with (
            write_results_on_exit(node.stats, options.stats, *results),
            use_closed_output_policy(policy),
            signal_guard.defer_until_first_frame(),
        ):
            log.info("%s", node.transport.describe())
            yield node


@contextmanager
def write_results_on_exit(
    get_stats: Callable[[], dict[str, Any]], stats_path: Path | None, *other_results: ResultFile
) -> Iterator[None]:
    """Write the stats and `other_results`, and log any lost datagrams, however the block ends.

    Ctrl-C and SIGTERM end the block without an error. Raise OSError before the block if a result is not writable.
    """
    results = list(other_results)
    if stats_path:
        results.append(ResultFile(stats_path, lambda: [msgspec.json.encode(get_stats())], is_stats_file))
    for result in results:
        result.check_writable()
    failed = True
    try:
        with suppress_interrupts():
            yield
        failed = False
    except OutputClosedError:
        failed = False
        raise
    finally:
        # An ExitStack runs the remaining callbacks even if one raises.
        with suppress_interrupts(), signal_guard.defer_signals(), ExitStack() as stack:
            for result in reversed(results):
                stack.callback(result.write, failed=failed)
        _log_losses(get_stats())


def _log_losses(stats: dict[str, Any]) -> None:
    if stats["rejected"]:
        log.warning("rejected: %s", ", ".join(f"{count:,} {reason}" for reason, count in stats["rejected"].items()))
    if stats["dropped"]:
        log.warning("%s datagrams were dropped, as they came faster than they were read", f"{stats['dropped']:,}")
    if stats["send_errors"]:
        log.warning("datagrams that could not be sent: %s", f"{stats['send_errors']:,}")


def run_node(node: Node, options: NodeOptions, *, window: bool = False, piloted: Entity | None = None) -> None:
    """Run `node` for `options.duration`, with a window on `piloted` if `window` or `options.window` is true."""
    if window or options.window:
        show(node, options.duration, piloted=piloted)
    else:
        node.run(options.duration)
