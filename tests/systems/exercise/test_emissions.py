import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld.components import State
from disworld.components.exercise import Damage, Designator, Emitters, Iff, set_damage
from disworld.protocol import (
    BeamSweep,
    DesignatorPdu,
    ElectromagneticEmissionPdu,
    EmitterBeam,
    EmitterSystem,
    EntityId,
    EntityStatePdu,
    IffPdu,
    TrackJam,
    decode,
    encode,
)
from disworld.systems.exercise.emissions import transponder
from support.prerequisites import get_data_path

PEER = EntityId(9, 9, 1)


def build_radar(number=1, *beams):
    beams = [EmitterBeam(number=beam, frequency_hz=2.0**33, sweep=BeamSweep(0, 0.5)) for beam in beams or [1]]
    return EmitterSystem(name=1890, number=number, beams=beams)


def get_beam_numbers(entity):
    return {
        system.number: [beam.number for beam in system.beams] for system in (entity.get(Emitters) or Emitters()).systems
    }


def test_emitters_iff_and_designator_reach_an_observer_and_tshark(harness, read_tshark_fields):
    node = harness.add_node()
    observer = harness.add_node()
    target = harness.spawn(node, north=900)
    components = (
        Emitters([build_radar()]),
        Iff(mode_1="31", mode_3="7612", mode_c=True),
        Designator(target_id=target.id, code=1234),
    )
    jet = harness.spawn(node, up=3048, components=components)
    harness.run(21, dt=0.1)
    remote = observer.world[jet.id]
    assert (remote[Emitters], remote[Iff], remote[Iff].altitude_ft) == (*components[:2], 10_000)
    assert remote[Designator].target_id == target.id
    assert remote[Designator].spot_ecef_m == target[State].location_ecef_m
    assert (
        harness.get_send_times(ElectromagneticEmissionPdu)
        == harness.get_send_times(DesignatorPdu)
        == [0.1, 5.1, 10.1, 15.1, 20.1]
    )
    assert harness.get_send_times(IffPdu) == [0.1, 10.1, 20.1]
    fields = [f"dis.iff.mode_code.element_{digit}" for digit in range(1, 5)]
    fields += ["dis.iff.mode_c.altitude", "dis.electromagnetic.emitter.name", "dis.designator_designator_code"]
    values = [" ".join(filter(None, row)) for row in read_tshark_fields(harness, "dis.proto_fam == 6", *fields)]
    assert values[:3] == ["1890", "3,0,7 1,0,6 0,1 0,2 100", "1234"]


def test_a_beam_is_sent_when_it_has_turned_by_a_degree(harness):
    system = build_radar()
    harness.spawn(harness.add_node(), components=[Emitters([system])])
    for _ in range(9):
        harness.run(0.1, dt=0.1)
        system.beams[0].sweep.azimuth_centre_rad += math.radians(0.3)
    assert harness.get_send_times(ElectromagneticEmissionPdu) == [0.1, 0.5, 0.9]


@pytest.mark.parametrize("destroyed", [False, True])
def test_switching_off_is_sent_immediately(harness, destroyed):
    node = harness.add_node()
    observer = harness.add_node()
    jet = harness.spawn(
        node, components=(Emitters([build_radar()]), Iff(mode_3="1200"), Designator(spot_ecef_m=(1, 2, 3)))
    )
    harness.run(1)
    if destroyed:
        set_damage(node.world, jet, Damage.DESTROYED)
    else:
        for component_type in (Emitters, Iff, Designator):
            jet.discard(component_type)
    harness.run(0.2)
    remote = observer.world[jet.id]
    assert Emitters not in remote
    assert not remote[Iff].on
    assert Designator not in remote


def test_systems_merge_and_time_out_one_by_one(harness):
    node = harness.add_node()
    harness.send_pdus(
        EntityStatePdu(entity_id=PEER), IffPdu(emitting_id=PEER), DesignatorPdu(designating_id=PEER, power_w=1)
    )
    harness.send_pdus(ElectromagneticEmissionPdu(emitting_id=PEER, systems=[build_radar(1, 1, 2), build_radar(2)]))
    harness.run(8, dt=1)
    change = build_radar(1, 2, 3, 4)
    change.beams[0].beam_status = 1
    change.beams[2].sweep.azimuth_sweep_rad = math.nan
    harness.send_pdus(ElectromagneticEmissionPdu(emitting_id=PEER, state_update=1, systems=[change]))
    harness.run(4, dt=1)
    remote = node.world[PEER]
    assert get_beam_numbers(remote) == {1: [1, 3], 2: [1]}
    assert Designator in remote
    harness.run(1, dt=1)
    assert get_beam_numbers(remote) == {1: [1, 3]}
    assert Designator not in remote
    harness.run(11, dt=1)
    assert Emitters not in remote
    assert Iff in remote
    harness.run(1, dt=1)
    assert Iff not in remote


def test_entities_with_identical_emissions_share_no_mutable_state(harness):
    node = harness.add_node()
    ids = [EntityId(9, 9, number) for number in (1, 2, 3)]

    def receive_emissions(entity_id):
        emission = ElectromagneticEmissionPdu(emitting_id=entity_id, systems=[build_radar()])
        iff = IffPdu(emitting_id=entity_id, system_status=1)
        harness.send_pdus(EntityStatePdu(entity_id=entity_id), emission, iff)
        harness.run(0.1)
        return node.world[entity_id]

    first, second = map(receive_emissions, ids[:2])
    first[Emitters].systems[0].beams[0].sweep.azimuth_sweep_rad = 3
    first[Emitters].systems[0].beams[0].targets.append(TrackJam())
    first[Iff].on = False
    for entity in (second, receive_emissions(ids[2]), receive_emissions(ids[0])):
        assert entity[Emitters] == Emitters([build_radar()])
        assert entity[Iff].on


@pytest.mark.parametrize(
    ("changes_only", "update", "expected"),
    [(0, build_radar(1, 2), {1: [2]}), (1, build_radar(1, 2), {1: [1, 2]}), (0, build_radar(2), {1: [1], 2: [1]})],
)
def test_systems_that_are_still_encoded_are_merged_too(harness, changes_only, update, expected):
    node = harness.add_node()
    harness.send_pdus(
        EntityStatePdu(entity_id=PEER), ElectromagneticEmissionPdu(emitting_id=PEER, systems=[build_radar()])
    )
    harness.send_pdus(ElectromagneticEmissionPdu(emitting_id=PEER, state_update=changes_only, systems=[update]))
    harness.run(0.1)
    assert get_beam_numbers(node.world[PEER]) == expected


def test_foreign_emissions_become_components(harness):
    node = harness.add_node()
    for name, entity_id in (
        ("ElectromagneticEmissionPdu-single-system", (23, 1, 2)),
        ("dis_IFF_ATC_NAVAIDS_PDU", (1, 3001, 17)),
    ):
        harness.send_pdus(
            EntityStatePdu(entity_id=EntityId(*entity_id)), get_data_path(f"captures/pdus/{name}.raw").read_bytes()
        )
    harness.run(0.1)
    assert node.world["23:1:2"][Emitters].systems[0].beams[0].frequency_hz == pytest.approx(9e9)
    iff = node.world["1:3001:17"][Iff]
    assert iff.mode_1 == "77"
    assert iff.mode_2 == "7777"
    assert iff.mode_3 == "7777"
    assert iff.on


def test_an_encoding_error_does_not_stop_other_emissions(harness):
    node = harness.add_node(dis_version=5)
    harness.spawn(node, components=(Emitters([build_radar(300)]), Iff()))
    harness.spawn(node, north=50, components=[Emitters([build_radar()])])
    harness.run(1)
    assert len(harness.get_sent_pdus(ElectromagneticEmissionPdu)) == 1
    assert node.stats()["rejected"] == {"bad_emission": 1}


def build_code_strategy(digits):
    return st.none() | st.text("01234567", min_size=digits, max_size=digits)


@given(
    build_code_strategy(2),
    build_code_strategy(4),
    build_code_strategy(4),
    st.none() | st.integers(-12, 1260),
    st.booleans(),
)
@settings(max_examples=50, derandomize=True, deadline=None)
def test_iff_round_trips_through_a_pdu(mode_1, mode_2, mode_3, flight_level, on):
    altitude_ft = None if flight_level is None else flight_level * 100
    iff = Iff(
        mode_1=mode_1, mode_2=mode_2, mode_3=mode_3, mode_c=flight_level is not None, altitude_ft=altitude_ft, on=on
    )
    assert transponder.from_pdu(*decode(encode(transponder.to_pdu(iff)))) == iff


def test_a_designators_target_may_be_text(harness):
    node = harness.add_node()
    first = harness.spawn(node, north=100)
    second = harness.spawn(node, north=200)
    laser = Designator(target_id=str(first.id))
    harness.spawn(node, components=[laser])
    harness.run(0.5)
    laser.target_id = str(second.id)
    harness.run(0.5)
    assert {pdu.designated_id for pdu in harness.get_sent_pdus(DesignatorPdu)} == {first.id, second.id}
    assert laser.spot_ecef_m == pytest.approx(second[State].location_ecef_m)


def test_systems_and_beams_that_share_a_number_all_arrive(harness):
    node = harness.add_node()
    peer = harness.add_node()
    radars = [EmitterSystem(name=name, beams=[EmitterBeam(), EmitterBeam()]) for name in (5, 6)]
    ship = harness.spawn(node, components=[Emitters(radars)])
    harness.run(0.5)
    assert [(system.name, len(system.beams)) for system in peer.world[ship.id][Emitters].systems] == [(5, 2), (6, 2)]


@pytest.mark.parametrize("code", ["7800", "21"])
def test_an_invalid_code_raises_on_assignment(code):
    iff = Iff(mode_3="1200")
    with pytest.raises(ValueError, match="mode_3 must be 4 digits from 0 to 7"):
        iff.mode_3 = code
    assert iff.mode_3 == "1200"
