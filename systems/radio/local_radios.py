"""A cached list of the radios on a node's local entities."""

from collections.abc import Iterator
from typing import NamedTuple

import esper

from ...components import Entity, State
from ...components.radio import Radio, RadioId, Radios


class LocalRadio(NamedTuple):
    """A radio, with its id and the local entity that carries it."""

    id: RadioId
    entity: Entity
    radio: Radio


class LocalRadioCache:
    """The local radios of esper's current world, in `radios`, as of the last call of `refresh`."""

    def __init__(self) -> None:
        self.radios: list[LocalRadio] = []
        self._query_result: object = None
        self._radio_lists: list[tuple[Radios, list[Radio]]] = []  # each `Radios` component, and a copy of its items

    def refresh(self) -> bool:
        """Rebuild `radios` if one may have been added or removed, and return whether it was rebuilt."""
        # Esper returns the same list until any entity or component is added or removed.
        query_result = esper.get_component(Radio)
        is_stale = query_result is not self._query_result
        for radio_list, items in self._radio_lists:
            if radio_list != items:
                is_stale = True
        if is_stale:
            self._query_result = query_result
            self._radio_lists = [(radio_list, list(radio_list)) for _, radio_list in esper.get_component(Radios)]
            self.radios = list(_iter_local_radios())
        return is_stale


def _iter_local_radios() -> Iterator[LocalRadio]:
    radios_by_entity: dict[Entity, list[Radio]] = {}
    for _, (radio, state) in esper.get_components(Radio, State):
        radios_by_entity[state.entity] = [radio]
    for _, (radio_list, state) in esper.get_components(Radios, State):
        radios_by_entity.setdefault(state.entity, []).extend(radio_list)
    for entity, radios in radios_by_entity.items():
        if entity.local:
            for number, radio in enumerate(radios, 1):
                yield LocalRadio(RadioId(entity.exercise, entity.id, number), entity, radio)
