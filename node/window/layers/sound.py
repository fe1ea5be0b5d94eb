"""The layer that plays the sound of the engines, shots and detonations around the camera."""

import logging
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from ....components import Columns, Frame, World
from ....components.exercise import Damage, extract_damage_bits
from ....components.transforms import extract_kind
from ....protocol import DetonationPdu, FirePdu
from ....protocol.appearance import FROZEN, POWER_PLANT_ON
from ....protocol.constants import AIR, LAND, PLATFORM, SURFACE
from ....protocol.spatial.vectors import dot, norm
from ....systems.common.entity_queries import is_finite_vector
from ...audio.devices import RATE_HZ, NoDeviceError, Speaker
from ...audio.soundscape import MAX_AUDIBLE_RANGE_M, EngineSource, ListenerPose, Soundscape
from ...audio.synthesis import ENGINE_SOUNDS
from ..layer import Layer, View
from ..snapshot.effects import list_latest_detonations, list_latest_fires
from ..snapshot.weapon_effects import (
    EXPLOSION_KINDS,
    MAX_SMALL_ARMS_MUZZLE_RADIUS_M,
    classify_detonation,
    compute_muzzle_radius_m,
)

log = logging.getLogger("disworld")

_BLOCK_S = 0.06
_MAX_ENGINES = 8
_MAX_ENGINE_CANDIDATES = 64
_MIN_MOVING_SPEED_MPS = 0.5
_DEFAULT_ENGINES = {LAND: "wheels", AIR: "jet", SURFACE: "ship"}
_ENGINES_BY_CATEGORY = {
    **{(LAND, category): "tracks" for category in (1, 2, 4, 8, 9)},
    **{(AIR, category): "rotor" for category in (*range(20, 26), *range(90, 93))},
    **{(AIR, category): "propeller" for category in (4, 50, *range(80, 86))},
}


class BattlefieldSound(Layer[None]):
    """Plays spatial sound. It opens the speaker after the first rendered frame, and is silent without a device."""

    keys: ClassVar[Mapping[str, str]] = {"m": "Mute"}

    def __init__(self) -> None:
        self.is_muted = False
        self._listener: ListenerPose | None = None
        self._soundscape = Soundscape()
        self._speaker: Speaker | None = None
        self._has_tried_open = False

    def present(self, view: View, copied: None) -> None:
        """Move the listener to the camera."""
        self._listener = ListenerPose(view.camera.location_ecef_m, view.camera.axes[0])

    def on_key(self, frame: Frame, name: str, down: bool) -> None:
        """Toggle muting, and discard the sounds in progress."""
        if down:
            self.is_muted = not self.is_muted
            self._soundscape = Soundscape()

    def process(self, frame: Frame) -> None:
        """Add the shots and detonations of `frame`, and queue a block of samples if the speaker can take one."""
        listener = self._listener
        if not listener or self.is_muted:
            return
        speaker = self._speaker or self._open_speaker()
        if not speaker:
            return
        for name, pdu in _iter_one_shot_sounds(frame):
            if is_finite_vector(pdu.location_ecef_m):
                self._soundscape.add_one_shot(name, np.array(pdu.location_ecef_m), listener)
        if speaker.can_queue:
            sample_count = round(RATE_HZ * min(0.5, max(_BLOCK_S, 2.5 / frame.settings.rate)))
            speaker.play(
                self._soundscape.render_block(sample_count, listener, find_loudest_engines(frame.world, listener))
            )

    def close(self, frame: Frame) -> None:
        """Close the speaker."""
        if self._speaker:
            self._speaker.close()

    def _open_speaker(self) -> Speaker | None:
        if not self._has_tried_open:
            self._has_tried_open = True
            try:
                self._speaker = Speaker()
            except NoDeviceError as error:
                log.debug("%s", error)
        return self._speaker


def _iter_one_shot_sounds(frame: Frame) -> Iterator[tuple[str, FirePdu | DetonationPdu]]:
    """Yield the sound name and PDU of the latest shots and detonations, both local and remote."""
    for fire in list_latest_fires(frame):
        muzzle_radius_m = compute_muzzle_radius_m(fire)
        if muzzle_radius_m:
            yield "gun" if muzzle_radius_m > MAX_SMALL_ARMS_MUZZLE_RADIUS_M else "rifle", fire
    for detonation in list_latest_detonations(frame):
        effect = classify_detonation(detonation)
        if effect:
            yield "blast" if effect.kind in EXPLOSION_KINDS else "impact", detonation


def find_loudest_engines(world: World, listener: ListenerPose) -> list[EngineSource]:
    """Return the `_MAX_ENGINES` loudest engines. A platform's engine runs if its power plant is on or it moves."""
    selections = []
    for table in (world.local, world.remote):
        offsets_m = table.get_locations() - listener.location_ecef_m[:, None]
        squared_distances = dot(offsets_m, offsets_m)
        (rows,) = (squared_distances < MAX_AUDIBLE_RANGE_M**2).nonzero()
        rows = rows[extract_kind(table.get_type_codes(rows)) == PLATFORM]
        selections.append((table, rows[squared_distances[rows].argsort()[:_MAX_ENGINE_CANDIDATES]]))
    nearby = Columns(*selections)
    is_running = (nearby.appearance & POWER_PLANT_ON != 0) | (norm(nearby.velocity_ecef_mps) > _MIN_MOVING_SPEED_MPS)
    is_running &= (extract_damage_bits(nearby.appearance) != Damage.DESTROYED) & (nearby.appearance & FROZEN == 0)
    engines = []
    for row, (domain, category) in enumerate(nearby.type[[1, 3]].T.tolist()):
        if not is_running[row]:
            continue
        name = _ENGINES_BY_CATEGORY.get((domain, category), _DEFAULT_ENGINES.get(domain))
        if name:
            location_ecef_m = nearby.location_ecef_m[:, row]
            engines.append(EngineSource(nearby.key.item(row), name, location_ecef_m, nearby.velocity_ecef_mps[:, row]))

    def compute_attenuation(engine: EngineSource) -> float:
        distance_m = float(norm(engine.location_ecef_m - listener.location_ecef_m))
        return distance_m / ENGINE_SOUNDS[engine.name].full_scale_m

    engines.sort(key=compute_attenuation)
    return engines[:_MAX_ENGINES]
