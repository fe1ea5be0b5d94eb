"""The lines of the entity card that describe emitters, IFF, radios and supplies."""

from collections.abc import Iterator

from ....components.exercise import Iff
from ....components.exercise.logistics import OFFERS_REPAIR, OFFERS_SUPPLIES
from ....components.radio import RadioState
from ....components.transforms import extract_kind
from ....protocol import EmitterSystem, siso
from ....protocol.constants import FOOT_M, PLATFORM
from ...analysis.naming import describe_type
from ..drawing.units import Units, format_duration, format_frequency
from ..layer import View
from ..snapshot.equipment import EquipmentSnapshot

_RADIO_STATE_NAMES: dict[int, str] = {RadioState.OFF: "off", RadioState.IDLE: "on", RadioState.ACTIVE: "transmitting"}


def describe_equipment(view: View, row: int) -> dict[str, list[str]]:
    """Return the lines for the entity in `row`, by the label of each kind of equipment that it has."""
    equipment = view.scene.equipment
    if not equipment or equipment.key != view.scene.key.item(row):
        return {}
    sections = {
        "Emitters": [line for system in equipment.emitters for line in _iter_emitter_lines(system)],
        "IFF": _describe_iff(equipment.iff, view.units) if equipment.iff else [],
        "Radios": [
            f"{number}: {format_frequency(frequency_hz)}, {_RADIO_STATE_NAMES.get(state, f'state {state}')}"
            for number, frequency_hz, state in equipment.radios
        ],
        "Supplies": list(_iter_supply_lines(view, row, equipment)),
    }
    return {label: lines for label, lines in sections.items() if lines}


def _iter_emitter_lines(system: EmitterSystem) -> Iterator[str]:
    yield (siso.field_label(system, "name") if system.name else None) or f"Emitter name {system.name}"
    if system.function:
        yield f"   {siso.field_label(system, 'function') or f'Function {system.function}'}"
    for beam in system.beams:
        function = (siso.field_label(beam, "function") if beam.function else None) or "Beam"
        frequency_hz = float(f"{beam.frequency_hz:.5g}")  # the field is a float32
        targets = f", {len(beam.targets)} tracked" if beam.targets else ""
        yield f"   {format_frequency(frequency_hz)}, {function}{targets}"


def _describe_iff(iff: Iff, units: Units) -> list[str]:
    if not iff.on:
        return ["Off"]
    codes = [f"{mode}: {code}" for mode, code in (("M1", iff.mode_1), ("M2", iff.mode_2), ("M3/A", iff.mode_3)) if code]
    lines = ["   ".join(codes)] if codes else []
    if iff.mode_c:
        lines.append(
            "Mode C" if iff.altitude_ft is None else f"Mode C: {units.format_altitude(iff.altitude_ft * FOOT_M)}"
        )
    return lines or ["On, with no mode"]


def _iter_supply_lines(view: View, row: int, equipment: EquipmentSnapshot) -> Iterator[str]:
    if extract_kind(view.scene.type_code.item(row)) == PLATFORM:
        offers = {"supplies": OFFERS_SUPPLIES, "repair": OFFERS_REPAIR}
        services = [name for name, bits in offers.items() if equipment.capabilities & bits]
        if services:
            yield f"Offers {' and '.join(services)}"
    if equipment.stock:
        for supply_type, amount, capacity in equipment.stock:
            limit = "" if capacity is None else f" of {_format_amount(capacity)}"
            yield f"{_format_amount(amount)}{limit}  {describe_type(supply_type)[1]}"
        return
    analysis = view.scene.analysis
    report = analysis.supplies.find_report(equipment.key, analysis.time_s)
    if report:
        yield f"{report.verb.capitalize()} {format_duration(analysis.time_s - report.time_s)} ago:"
        for supply in report.supplies:
            yield f"   {_format_amount(supply.quantity)}  {describe_type(supply.supply_type)[1]}"


def _format_amount(amount: float) -> str:
    return f"{amount:,.1f}".removesuffix(".0") if abs(amount) < 1e9 else f"{amount:.3g}"
