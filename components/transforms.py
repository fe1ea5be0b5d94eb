"""The renderer's view of the world: each entity's id, type and transform in a local frame, and visibility rules."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from ..protocol import EntityType
from ..protocol.arrays import Array, Floats
from ..protocol.bulk.states import unpack_type_numbers
from ..protocol.constants import LIFE_FORM, MUNITION, PLATFORM
from ..protocol.filters import Filter
from ..protocol.spatial import rotations, simnet, wgs84
from .world import World

_Code = TypeVar("_Code", int, Array)

DOMAINS = ("other", "land", "air", "surface", "subsurface", "space", "life form", "munition")
"""The platform domains, followed by two entity kinds that are displayed as domains of their own."""
_DOMAIN_INDEX_TABLE = np.zeros((256, 256), np.uint8)  # by kind and domain
_DOMAIN_INDEX_TABLE[PLATFORM, :6] = range(6)
_DOMAIN_INDEX_TABLE[LIFE_FORM] = DOMAINS.index("life form")
_DOMAIN_INDEX_TABLE[MUNITION] = DOMAINS.index("munition")


def decode_type_code(code: int) -> EntityType:
    """Return the entity type of a type code, which is the eight wire bytes of the type as one integer."""
    return EntityType(code >> 56, code >> 48 & 255, code >> 32 & 0xFFFF, *(code & 0xFFFFFFFF).to_bytes(4))


def encode_type_code(entity_type: EntityType | str) -> int:
    """Return the type code of `entity_type`: its eight wire bytes as one integer."""
    kind, domain, country, *rest = EntityType.parse(str(entity_type))
    return kind << 56 | domain << 48 | country << 32 | int.from_bytes(bytes(rest))


def extract_kind(type_code: _Code) -> _Code:
    """Return the entity kind of a type code, or of each in an array."""
    return type_code >> 56


def extract_domain(type_code: _Code) -> _Code:
    """Return the domain of a type code, or of each in an array."""
    return type_code >> 48 & 255


def extract_category(type_code: _Code) -> _Code:
    """Return the category of a type code, or of each in an array."""
    return type_code >> 24 & 255


def look_up_by_kind_and_domain(table: Array, type_code: Array) -> Array:
    """Return the item of `table`, whose shape is (256, 256), for the kind and the domain of each type code."""
    return table.take((type_code >> 48).astype(np.intp))


def get_type_codes(world: World, field: str = "entity_type") -> Array:
    """Return every entity's type code, in the order of `world.columns()`. `field` is "entity_type" or "alt_type"."""
    codes = [table.get_type_codes(alternative=field == "alt_type") for table in (world.local, world.remote)]
    return np.concatenate(codes, dtype=np.uint64)


def get_domain_indices(type_code: Array) -> Array:
    """Return the index in `DOMAINS` of each type code."""
    return look_up_by_kind_and_domain(_DOMAIN_INDEX_TABLE, type_code)


def compute_enu_axes(lat_deg: float, lon_deg: float) -> Floats:
    """Return the matrix from ECEF to east-north-up at a position. Its rows are those three axes."""
    return np.asarray(simnet.AXIS_SWAP @ rotations.to_matrices(wgs84.compute_ned_frame(lat_deg, lon_deg)).T)


@dataclass
class Visibility:
    """The force from whose viewpoint entities are seen, and what is hidden. Hiding uses the apparent type."""

    seen_as: int | None = None
    hidden_forces: set[int] = field(default_factory=set)
    hidden_domains: set[str] = field(default_factory=set)
    hidden_types: set[EntityType | str] = field(default_factory=set)
    hidden_entities: set[int] = field(default_factory=set)
    """By `Entity.key`."""

    def __post_init__(self) -> None:
        unknown_domains = set(self.hidden_domains) - set(DOMAINS)
        if unknown_domains:
            raise ValueError(f"a domain is one of {', '.join(DOMAINS)}, not {unknown_domains.pop()!r}")
        self.hidden_types = {EntityType.parse(str(entity_type)) for entity_type in self.hidden_types}

    def get_apparent_type_codes(self, force: Array, type_code: Array, alt_type_code: Array) -> Array:
        """Return the type codes that `seen_as` sees: the alternative type for other forces, where it is nonzero."""
        if self.seen_as is None:
            return type_code
        return np.where((force == self.seen_as) | (alt_type_code == 0), type_code, alt_type_code)

    def compute_visible_mask(self, key: Array, force: Array, apparent_code: Array) -> Array:
        """Return whether each entity is visible, given its key, force and apparent type code."""
        visible_mask = np.ones(len(key), bool)
        if self.hidden_domains:
            is_domain_visible = np.array([name not in self.hidden_domains for name in DOMAINS])
            visible_mask &= is_domain_visible.take(get_domain_indices(apparent_code))
        for values, hidden in (
            (force, list(self.hidden_forces)),
            (apparent_code, list(map(encode_type_code, self.hidden_types))),
            (key, list(self.hidden_entities)),
        ):
            if hidden:
                visible_mask &= ~np.isin(values, np.array(hidden, values.dtype), kind="sort")
        return visible_mask


class Transforms(NamedTuple):
    """The result of `transforms`: copied arrays with the entities on the first axis, as graphics libraries expect."""

    id: Array
    """(n, 3): site, application and number."""
    exercise: Array
    type: Array
    """(n, 7)."""
    force: Array
    appearance: Array
    matrix: Floats
    """(n, 4, 4). Each maps a column (ahead, right, down, 1) in body axes to (east, north, up, 1), in metres."""

    @property
    def location_enu_m(self) -> Floats:
        """The locations in shape (n, 3). East, north and up are also SIMNET's world axes."""
        return self.matrix[:, :3, 3]

    @property
    def simnet_rotation(self) -> Floats:
        """SIMNET's rotation matrices in shape (n, 3, 3). The rows of each are the vehicle's right, front and up."""
        return simnet.from_enu(self.matrix[:, :3, :3])


def transforms(
    world: World,
    lat_deg: float,
    lon_deg: float,
    alt_m: float = 0.0,
    *,
    only: Filter | None = None,
    visibility: Visibility | None = None,
) -> Transforms:
    """Return the current entities in the east-north-up frame whose origin is `lat_deg`, `lon_deg` and `alt_m`.

    `only` and `visibility` select the entities. Raises ValueError if the origin is out of range or not finite.
    """
    if not (abs(lat_deg) <= 90 and np.isfinite(lon_deg + alt_m)):
        raise ValueError(f"the origin must be a latitude, a longitude and a height, not {lat_deg}, {lon_deg}, {alt_m}")
    columns = world.columns()
    visibility = visibility or Visibility()
    codes = visibility.get_apparent_type_codes(columns.force, get_type_codes(world), get_type_codes(world, "alt_type"))
    visible_mask = visibility.compute_visible_mask(columns.key, columns.force, codes)
    if only:
        visible_mask &= only.match_entities(columns)
    rows = np.flatnonzero(visible_mask)

    axes = compute_enu_axes(lat_deg, lon_deg)
    origin_ecef_m = wgs84.geodetic_to_ecef(lat_deg, lon_deg, alt_m)
    matrix = np.zeros((len(rows), 4, 4))
    matrix[:, :3, :3] = axes @ rotations.to_matrices(columns.attitude[:, rows])
    matrix[:, :3, 3] = (columns.location_ecef_m.T[rows] - origin_ecef_m) @ axes.T
    matrix[:, 3, 3] = 1
    types = unpack_type_numbers(codes[rows].astype(">u8")).T
    return Transforms(
        columns.id.T[rows], columns.exercise[rows], types, columns.force[rows], columns.appearance[rows], matrix
    )
