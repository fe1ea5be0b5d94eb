"""What describes a local entity, apart from its motion. Only this module writes it."""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ....protocol.appearance import FROZEN, replace_damage_bits
from ....protocol.arrays import Array, Rows, RowSelector
from ...compiler import ArraySpec, IndexArray, kernel
from ...compiler.records import make_record_dtype
from ..appearance import merge_appearance
from ..wire_fields import APPEARANCE, StateBytes, get_field_span, read_uint32, write_unsigned

CHOSEN_BY_NODE = 255  # the algorithm of an entity that was given none

DESCRIPTION_DTYPE = make_record_dtype(
    revision="u4",  # changes with anything that must be sent at once
    parts_revision="u4",  # changes with each set of `parts`
    enforced_appearance="u4",  # bits that stay set, except that `POWER_PLANT_ON` marks a power plant that stays off
    algorithm="u1",
    is_frozen="?",
    has_parts="?",
)
"""The rest of the description is kept in the entity's Entity State record."""
Descriptions: TypeAlias = Annotated[Array, ArraySpec(DESCRIPTION_DTYPE)]

FIELD_SPANS = {
    "type": get_field_span("entity_type"),
    **{name: get_field_span(name) for name in ("alt_type", "appearance", "algorithm")},
    "damage": get_field_span("status"),  # a byte that no keyword uses; the kernel moves it into the appearance
    **{name: get_field_span(name) for name in ("marking", "force", "capabilities")},
}
"""The descriptive keywords of `spawn` and `set`, and their bytes in an Entity State record."""
FIELD_BITS = {name: 1 << index for index, name in enumerate(FIELD_SPANS)}

_SPANS = tuple(FIELD_SPANS.values())
_TYPE, _ALT_TYPE, _APPEARANCE, _ALGORITHM, _DAMAGE = range(5)  # indices in `_SPANS`
_TYPE_SIZE = 8


def replace_enforced_bits(descriptions: Array, rows: Rows, mask: int, bits: ArrayLike) -> None:
    """Replace the enforced appearance bits of `rows` within `mask` by `bits`."""
    enforced = descriptions["enforced_appearance"]
    enforced[rows] = enforced[rows] & ~np.uint32(mask) | np.asarray(bits, np.uint32)


def increment_revisions(descriptions: Array, rows: RowSelector) -> None:
    """Mark `rows` as changed, so that they are sent."""
    descriptions["revision"][rows] += 1


@kernel
def record_parts_set(descriptions: Descriptions, rows: IndexArray, has_parts: bool) -> None:
    """Record that the parts of `rows` have been set."""
    for index in range(len(rows)):
        descriptions[rows[index]].parts_revision += 1
        descriptions[rows[index]].has_parts = has_parts


@kernel
def set_description_fields(
    descriptions: Descriptions, states: StateBytes, rows: IndexArray, fields: int, values: StateBytes
) -> None:
    """Set the `fields` of `rows`. `values` has an Entity State record for each entity, and is modified."""
    for index in range(len(rows)):
        description = descriptions[rows[index]]
        state = states[rows[index]]
        new_state = values[index]
        is_changed = False
        copied_fields = fields
        if fields & 1 << _TYPE and not fields & 1 << _ALT_TYPE and _copy_type_to_guise(state, new_state):
            copied_fields |= 1 << _ALT_TYPE
        if fields & (1 << _APPEARANCE | 1 << _DAMAGE):
            appearance = int(read_uint32(new_state if fields & 1 << _APPEARANCE else state, APPEARANCE))
            if fields & 1 << _DAMAGE:
                appearance = replace_damage_bits(appearance, int(new_state[_SPANS[_DAMAGE][0]]))
                copied_fields = copied_fields & ~(1 << _DAMAGE) | 1 << _APPEARANCE
            appearance = merge_appearance(appearance, int(description.enforced_appearance))
            write_unsigned(new_state, APPEARANCE, 4, appearance)
            description.is_frozen = appearance & FROZEN != 0
        if fields & 1 << _ALGORITHM:
            copied_fields &= ~(1 << _ALGORITHM)  # the record has the algorithm that was last sent
            is_changed = description.algorithm != new_state[_SPANS[_ALGORITHM][0]]
            description.algorithm = new_state[_SPANS[_ALGORITHM][0]]
        for field_index in range(len(_SPANS)):
            if copied_fields & 1 << field_index:
                start, end = _SPANS[field_index]
                for offset in range(start, end):
                    is_changed |= state[offset] != new_state[offset]
                    state[offset] = new_state[offset]
        if is_changed:
            description.revision += 1


def _copy_type_to_guise(state: Array, new_state: Array) -> bool:
    """Return whether the alternative type in `state` equals the type, and if so make it so in `new_state` too."""
    type_start = _SPANS[_TYPE][0]
    guise_start = _SPANS[_ALT_TYPE][0]
    for offset in range(_TYPE_SIZE):
        if state[type_start + offset] != state[guise_start + offset]:
            return False
        new_state[guise_start + offset] = new_state[type_start + offset]
    return True
