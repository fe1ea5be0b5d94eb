"""The output of a headless `disworld soldier`."""

from ....components import Entity, Frame, State
from ....components.exercise.damage import damage_of
from ....components.soldier import Soldier
from ....systems import Phase, System

_INJURY_SUFFIXES = ("", ", slightly injured", ", injured", ", killed")  # by damage level


class SoldierLog(System):
    """Prints a line whenever the posture, the weapon state or the injury of `soldier` changes."""

    phase = Phase.PRESENT

    def __init__(self, soldier: Entity) -> None:
        self._entity = soldier
        self._last_status: tuple[object, ...] = ()

    def process(self, frame: Frame) -> None:
        """Print the state if it differs from the last one printed."""
        entity = self._entity
        if not entity.alive or frame.stats.frames < 2:  # the first frame has no speed to derive a posture from
            return
        soldier = entity[Soldier]
        damage = damage_of(entity)
        status = (soldier.posture, soldier.weapon, damage)
        if status != self._last_status:
            self._last_status = status
            text = f"{soldier.posture.name}, rifle {soldier.weapon.name}{_INJURY_SUFFIXES[damage]}".lower()
            state = entity[State]
            print(f"{frame.now:8.2f} s  {entity.id}  {state.lat_deg:.6f}, {state.lon_deg:.6f}  {text}", flush=True)
