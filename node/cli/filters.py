"""The PDU filter options. Each is repeatable, and also takes a comma-separated list."""

from dataclasses import dataclass
from typing import Annotated, Any

from ...protocol import PduTypes
from ...protocol.filters import Filter, Sieve
from .messages import convert_usage_errors
from .options import make_option

FilterValues = list[str] | None


@dataclass
class FilterOptions:
    """The filters of a command that also has `NetworkOptions`, which provides `--exercise`."""

    pdu: Annotated[FilterValues, make_option("TYPE", "Only these PDU types, by name or number: fire,detonation.")] = (
        None
    )
    sender: Annotated[
        FilterValues, make_option("SENDER", "Only from this SITE:APPLICATION, or this IP address[:PORT].")
    ] = None
    entity: Annotated[
        FilterValues, make_option("ID", "Only these entities, and the PDUs that name them: 1:2:3, 1:2:*.")
    ] = None
    force: Annotated[FilterValues, make_option("FORCE", "Only friendly, opposing, neutral, other, or a number.")] = None
    type: Annotated[
        FilterValues, make_option("PATTERN", "Only these entity types: 1.2 is aircraft, 1.*.225 US platforms.")
    ] = None
    area: Annotated[
        FilterValues, make_option("AREA", "Only within LAT,LON,RADIUS (metres, or 5km) or SOUTH,WEST,NORTH,EAST.")
    ] = None

    def build_sieve(self, pdu_types: PduTypes, exercise: int | None = None) -> Sieve:
        """Return the sieve that applies these options to batches of datagrams. Raise UsageError for an invalid value.

        `exercise` applies unless the options have their own. The sieve's `filter` tests entities in columns, and is
        falsy if it passes everything.
        """
        criteria: dict[str, Any] = dict(vars(self))
        if not criteria.get("exercise"):
            criteria["exercise"] = exercise
        with convert_usage_errors():
            return Sieve(Filter.of(pdu_types, **criteria), pdu_types)


@dataclass
class FileFilterOptions(FilterOptions):
    """The filters of a command without `NetworkOptions`."""

    exercise: Annotated[FilterValues, make_option("N", "Only these exercises.")] = None
