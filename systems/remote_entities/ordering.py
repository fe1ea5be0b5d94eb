"""The rule for Entity State PDUs that the network has reordered. The Receiver and the capture tools share it.

A state is out of order if its timestamp is up to 5 s older than that of a state that arrived within the last 2 s.
"""

from typing import Any

from ...protocol.bulk.state_updates import DUPLICATE_WINDOW_S
from ...protocol.spatial.formulas.elementary import Number
from ...protocol.timestamps import HOUR_S

REORDER_WINDOW_S = DUPLICATE_WINDOW_S  # after this any timestamp is accepted
_MAX_AGE_S = 5.0  # a larger step back means that the sender's clock was set


def is_out_of_order(timestamp_s: Number, last_timestamp_s: Number, elapsed_s: Number) -> Any:
    """Return whether a state is older than the one that arrived `elapsed_s` before it, for numbers or arrays."""
    age_s = (last_timestamp_s - timestamp_s) % HOUR_S
    return (age_s > 0) & (age_s <= _MAX_AGE_S) & (elapsed_s <= REORDER_WINDOW_S)
