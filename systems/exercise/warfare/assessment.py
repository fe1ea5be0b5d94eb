"""The Assessment system: computes the damage that each detonation and collision does to local entities."""

import math
from collections.abc import Iterator

import numpy as np

from ....components import EntityInfo, Frame
from ....components.exercise.damage import Collided, Hit, apply_harm_many
from ....components.exercise.damage_table import DamageTable, MunitionClass
from ....components.exercise.warfare import DUD_RESULTS, IMPACT_RESULTS, INERT_WARHEADS, Detonated, DetonationResult
from ....protocol import DetonationPdu, ExplosionDescriptor, MunitionDescriptor
from ....protocol.arrays import Floats, Rows
from ....protocol.bulk.keys import to_entity_key
from ....protocol.wire import NO_ID, NO_TYPE
from ...common.entity_queries import emit_events, find_entity, is_finite_vector
from ...common.spatial_index import iter_pairs_within_radius
from ...system import System
from .hit_volumes import HitVolumes

_BLAST_RADIUS_1_KG_M = 8.0  # of 1 kg of TNT; the radius grows with the cube root of the charge
_MAX_BLAST_RADIUS_M = 5000.0


class Assessment(System):
    """Applies damage to local entities, by the munition and target classes of `table`, and emits `Hit` events."""

    def __init__(self, table: DamageTable | None = None) -> None:
        self._table = table or DamageTable.load_default()

    def process(self, frame: Frame) -> None:
        """Apply the damage of the frame's `Detonated` and `Collided` events."""
        if not len(frame.world.local):
            return
        detonations = frame.events(Detonated)
        if detonations:
            self._apply_detonations(frame, detonations)
        collisions = frame.events(Collided)
        if collisions:
            self._apply_collisions(frame, collisions)

    def can_harm(self, frame: Frame, pdu: DetonationPdu) -> bool:
        """Return whether to assess the detonation `pdu`. A subclass may exclude more."""
        return pdu.exercise == frame.settings.sending_exercise and pdu.result not in DUD_RESULTS

    def _apply_collisions(self, frame: Frame, collisions: list[Collided]) -> None:
        harms = [
            (event.entity, self._compute_collision_harm(frame, event), event.other_id)
            for event in collisions
            if event.entity.alive
        ]
        apply_harm_many(frame.world, harms)

    def _apply_detonations(self, frame: Frame, detonations: list[Detonated]) -> None:
        pdus = [event.pdu for event in detonations if self.can_harm(frame, event.pdu)]
        if not pdus:
            return
        table = self._table
        local = frame.world.local
        munitions, blast_radii_m = zip(*map(self._get_munition_and_blast, pdus), strict=True)
        locations = np.array([pdu.location_ecef_m for pdu in pdus]).T
        for pdu_indices, rows in self._iter_affected_rows(frame, pdus, locations, np.array(blast_radii_m)):
            volumes = HitVolumes(table, local.columns(rows))
            clearances_m = volumes.compute_clearance_m(locations[:, pdu_indices])
            entities = local.entities
            hits = []
            for pdu_index, row, target_index, clearance_m in zip(
                pdu_indices.tolist(), rows.tolist(), volumes.target_indices.tolist(), clearances_m.tolist(), strict=True
            ):
                pdu = pdus[pdu_index]
                entity = entities[row]
                target_class = table.target[target_index]
                blast_radius_m = blast_radii_m[pdu_index]
                is_named = pdu.target_id != NO_ID and entity.id == pdu.target_id
                if is_named and _has_proximity_offset(pdu):
                    # With latency the target has since moved, and only the shooter knows how near the burst was.
                    clearance_m = math.hypot(*pdu.location_on_target_m) - target_class.radius_m
                is_direct = pdu.result in IMPACT_RESULTS and (is_named or (pdu.target_id == NO_ID and clearance_m <= 0))
                if is_direct:
                    fraction = 1.0
                elif max(clearance_m, 0) < blast_radius_m:
                    fraction = (1 - max(clearance_m, 0) / blast_radius_m) ** 2
                else:
                    continue
                hits.append(Hit(entity, pdu, fraction * munitions[pdu_index].get_harm(target_class), is_direct))
            emit_events(frame, Hit, hits)
            apply_harm_many(frame.world, [(hit.entity, hit.harm, hit.detonation.firing_id) for hit in hits])

    def _iter_affected_rows(
        self, frame: Frame, pdus: list[DetonationPdu], locations: Floats, blast_radii_m: Floats
    ) -> Iterator[tuple[Rows, Rows]]:
        """Yield indices of `pdus` and the local rows that they may harm: first named targets, then nearby entities."""
        local = frame.world.local
        target_rows = local.find_rows(np.array([to_entity_key(pdu.exercise, pdu.target_id) for pdu in pdus]))
        targeted_indices = (target_rows >= 0).nonzero()[0]
        if len(targeted_indices):
            yield targeted_indices, target_rows[targeted_indices]
        is_unnamed_impact = [pdu.result in IMPACT_RESULTS and pdu.target_id == NO_ID for pdu in pdus]
        area_indices = ((blast_radii_m > 0) | is_unnamed_impact).nonzero()[0]
        search_radii_m = blast_radii_m[area_indices] + self._table.max_radius_m
        for indices, rows in iter_pairs_within_radius(
            locations[:, area_indices], search_radii_m, local.get_locations()
        ):
            pdu_indices = area_indices[indices]
            is_bystander = rows != target_rows[pdu_indices]
            if is_bystander.any():
                yield pdu_indices[is_bystander], rows[is_bystander]

    def _get_munition_and_blast(self, pdu: DetonationPdu) -> tuple[MunitionClass, float]:
        """Return the munition class of `pdu`, and its blast radius in metres."""
        descriptor = pdu.descriptor
        if isinstance(descriptor, MunitionDescriptor):
            munition = self._table.get_munition_class(descriptor.munition_type)
            if descriptor.warhead in INERT_WARHEADS:
                return munition, 0.0
            return munition, munition.blast_m
        blast_radius_m = 0.0
        if isinstance(descriptor, ExplosionDescriptor) and descriptor.force_kg_tnt > 0:
            blast_radius_m = min(_BLAST_RADIUS_1_KG_M * math.cbrt(descriptor.force_kg_tnt), _MAX_BLAST_RADIUS_M)
        return self._table.get_munition_class(NO_TYPE), blast_radius_m

    def _compute_collision_harm(self, frame: Frame, collided: Collided) -> float:
        """Return the harm of a collision: 0 at the table's harmless speed, and 1 at its fatal speed."""
        table = self._table
        own_kg = collided.report.mass_kg
        other = find_entity(frame, collided.other_id)
        other_kg = table.get_target_class(other[EntityInfo].type).mass_kg if other else own_kg
        impact_mps = collided.closing_mps * 2 * other_kg / (own_kg + other_kg)
        return (impact_mps - table.harmless_collision_mps) / (table.fatal_collision_mps - table.harmless_collision_mps)


def _has_proximity_offset(pdu: DetonationPdu) -> bool:
    """Return whether `pdu` is a proximate detonation with a valid, non-zero offset from its target."""
    offset_m = pdu.location_on_target_m
    return pdu.result == DetonationResult.NEAR_ENTITY and any(offset_m) and is_finite_vector(offset_m)
