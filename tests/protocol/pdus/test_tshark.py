"""Compares encoded PDUs with tshark's dissection, field by field, for each type that tshark dissects correctly."""

import pytest
from msgspec.structs import asdict

from disworld import protocol as dis
from support.tshark import run_dissector

from .evidence import TSHARK_TYPES
from .samples import CLASS_VERSION_PAIRS, generate_pdu, get_class_name

XYZ = ".x .y .z"
ANGLES = ".psi .theta .phi"
ID = "entity_id_site entity_id_application entity_id_entity"
TYPE = "entityKind entityDomain country category subcategory specific extra"


def expand_names(prefix, suffixes=XYZ):
    return " ".join(prefix + suffix for suffix in suffixes.split())


def parse_name_table(text):
    return dict(pair.split("=") for pair in text.split())


# tshark's names for each of our fields. A key may begin with a class, and an id or a type not listed is ID or TYPE.
NAMES = parse_name_table("""
    version=proto_ver exercise=exer_id force=force_id algorithm=entity_marking_character_set marking=entity_marking
    appearance=appearance dr_parameters=dead_reckoning_other_parameters capabilities=capabilities
    change_count=vp.change attached_to=vp.part_attached_to_id parameter_type=vp.artic_param_type
    ArticulatedPart.value=vp.parameter_value detached=vp.attached_indicator station=vp.artic_param_type
    changed=vp.change_indicator association_status=vp.association_status association_type=vp.association_type
    own_station=vp.own_station_location connection_type=vp.phys_conn_type group_member_type=vp.group_member_type
    group_number=vp.group_number fire_mission=fire.mission_index warhead=warhead fuse=fuse quantity=quality
    rate_per_minute=rate range_m=range result=detonation.result collision_type=collision.type mass_kg=collision.mass
    request_id=request_id reason=reason frozen_behaviour=frozen_behavior acknowledge_flag=acknowledge_flag
    response_flag=response_flag action=action_id request_status=request_status interval=time_interval
    event_type=event_type reliability=reliability datum_id=datum_id fixed_datum_ids=datum_id
    variable_datum_ids=datum_id FixedDatum.value=fixed_datum_value_as_uint VariableDatum.value=variable_datum_value
    state_update=ua.state_update_indicator EmitterSystem.name=electromagnetic.emitter.name
    EmitterSystem.function=electromagnetic.emission.function EmitterBeam.number=em.beam.id_number
    EmitterSystem.number=electromagnetic.emission.emitter_id_number EmitterBeam.frequency_hz=em.fund.frequency
    EmitterBeam.parameter_index=em.beam.parameter_index frequency_range_hz=em.fund.frequency_range
    radiated_power_dbm=em.fund.effective_radiated_power pulse_repetition_hz=em.fund.pulse_repetition_freq
    pulse_width_us=em.fund.pulse_width BeamSweep.azimuth_centre_rad=em.fund.beam.azimuth_center
    azimuth_sweep_rad=em.fund.beam.azimuth_sweep elevation_centre_rad=em.fund.beam.elevation_center
    elevation_sweep_rad=em.fund.beam.elevation_sweep sweep_sync_percent=em.fund.beem.sweep_sync
    EmitterBeam.function=electromagnetic.emission.beam.function high_density=track_jam.high_density
    jamming_mode_sequence=jamming_mode_seq emitter_number=emitter_id beam_number=beam_id
    code_name=designator_code_name code=designator_designator_code power_w=designator_power
    wavelength_um=designator_wavelength radio_number=radio.radio_id intercom_number=radio.radio_id
    transmit_state=radio.transmit_state input_source=radio.input_source pattern_type=radio.antenna_pattern_type
    frequency_hz=radio.frequency bandwidth_hz=transmit_freq_bandwidth power_dbm=transmit_power
    major_modulation=radio.mod_type.major modulation_detail=modulation_detail radio_system=radio.mod_type.system
    crypto_system=radio.crypto_system crypto_key=radio.encryption_key modulation_parameters=radio.mod_param.all
    encoding=radio.encoding_scheme tdl_type=radio.tdl_type sample_rate_hz=radio.sample_rate
    samples=radio.num_of_samples data=radio.signal_data receiver_state=radio.receive_state
    ReceiverPdu.power_dbm=receive_power transmitter_radio_number=radio.transmitter_radio_id
    system_type=iff.system_type system_name=iff.system_name system_mode=iff.system_mode
    change_options=iff.change_options system_designator=iff.system_designator system_status=iff.system_status
    system_specific=iff.system_specific_data data_field_1=iff.alternate_parameter_4 data_field_2=iff.modifier
    information_layers=iff.information_layers passive_index=ua.passive_parameter_index
    propulsion_plant=ua.propulsion_plant_config current_rpm=ua.shaft.rpm.current ordered_rpm=ua.shaft.rpm.ordered
    rate_rpm_per_s=ua.shaft.rpm.change_rate index_and_status=ua.apas.parameter_index PassiveActivity.value=apas.value
    AcousticSystem.name=ua.emitter.name AcousticSystem.function=ua.emitter.function scan_pattern=ua.beam.scan_pattern
    AcousticSystem.number=ua.emitter.id_number AcousticBeam.number=ua.beam.id_number
    AcousticBeam.parameter_index=ua.beam.active_emission_parameter_index azimuth_centre_rad=ua.beam.center_azimuth
    azimuth_width_rad=ua.beam.azimuthal_beamwidth depression_centre_rad=ua.beam.center_de
    depression_width_rad=ua.beam.de_beamwidth control_type=intercom_control.control_type
    channel_type=intercom_control.communications_channel_type source_line=intercom_control.source_line_id
    source_intercom_number=intercom_control.source_communications_device_id command=intercom_control.command
    priority=intercom_control.transmit_priority line_state=intercom_control.transmit_line_state
    master_intercom_number=intercom_control.master_communications_device_id sequence=environmental.sequence_number
    master_channel=intercom_control.master_channel_id aggregate_state=aggregate.state formation=aggregate.formation
    AggregateStatePdu.marking=aggregate.marking model=environmental.model_type
""") | {
    "event_id": "site application event_number",
    "velocity_mps": expand_names("entity_linear_velocity"),
    "location_ecef_m": expand_names("entity_location"),
    "orientation_ecef_rad": expand_names("entity_orientation", ANGLES),
    "acceleration_mps2": expand_names("entity_linear_acceleration"),
    "angular_velocity_radps": expand_names("entity_angular_velocity"),
    "FirePdu.location_ecef_m": expand_names("fire.location"),
    "DetonationPdu.location_ecef_m": expand_names("detonation.location"),
    "velocity_ecef_mps": expand_names("linear_velocity"),
    "location_on_target_m": expand_names("entity_location"),
    "CollisionPdu.location_on_entity_m": expand_names("collision.location"),
    "EmitterSystem.location_on_entity_m": expand_names("electromagnetic.emission.location"),
    "AcousticSystem.location_on_entity_m": expand_names("ua.location"),
    "spot_on_target_m": expand_names("designator_spot_with_respect_to_designated_entity"),
    "spot_ecef_m": expand_names("designator_spot_location"),
    "radio_type": "entityKind entityDomain country radio.radio_category radio.nomenclature_version",
    "antenna_ecef_m": expand_names("antenna_location"),
    "antenna_on_entity_m": expand_names("rel_antenna_location"),
    "IffPdu.antenna_on_entity_m": expand_names("ua.location"),
    "IffPdu.parameters": expand_names("iff.parameter_", "1 2 3 4 5 6"),
    "aggregate_id": expand_names("aggregate_id_", "site application _aggregate"),
    "aggregate_ids": expand_names("aggregate_id_", "site application _aggregate"),
    "aggregate_type": expand_names("aggregate.", "kind domain country category subcategory specific extra"),
    "dimensions_m": expand_names("aggregate.dimensions_", "x y z"),
    "AggregateStatePdu.orientation_ecef_rad": expand_names("aggregate", ANGLES),
    "centre_ecef_m": expand_names("aggregate.center_of_mass_", "x y z"),
    "AggregateStatePdu.velocity_ecef_mps": expand_names("aggregate.velocity_", "x y z"),
    "environment_type": expand_names("environmental.", "kind domain class category subcategory specific extra"),
}
# What tshark does not show, or shows only in another form, which `test_computed_and_split_fields` covers.
NOT_COMPARED = {
    *("timestamp", "status", "real_world_time", "simulation_time", "unused_bits", "spread_spectrum", "beam_status"),
    *("jamming_technique", "antenna_pattern", "records", "layers", "IntercomControlPdu.parameters"),
    *("environment_status", "lengths_omit_prefix"),
}
COMPARED_TYPES = [
    (cls, version)
    for cls, version in CLASS_VERSION_PAIRS
    if cls.pdu_type in TSHARK_TYPES and (cls, version) != (dis.ActionRequestRPdu, 7)
]
UNDISSECTED = (
    *(dis.Separation, dis.EntityTypeChange, dis.RawParameter),
    *(dis.ExpendableDescriptor, dis.ExplosionDescriptor, dis.RawDescriptor),
)
FIXED_VALUES = {"tdl_type": 0, "radio_system": 1, "system_type": 1, "silent_aggregates": [], "silent_entities": []}


def generate_samples(cls, version):
    """tshark misreads a second acoustic system."""
    counts = (0, 1) if cls is dis.UnderwaterAcousticPdu else (0, 1, 3)
    return [generate_pdu(cls, version, items, avoid=UNDISSECTED, fixed=FIXED_VALUES) for items in counts]


def iter_expected_fields(record):
    """Yield tshark's name and the expected value of every field. Fail on a field that `NAMES` lacks."""
    for name, value in asdict(record).items():
        keys = (f"{type(record).__name__}.{name}", name)
        if NOT_COMPARED.intersection(keys) or value == b"" or (name == "jamming_mode_sequence" and not value):
            continue
        if name in ("system_designator", "system_specific") and record.version < 7:
            continue
        if isinstance(record, dis.AttachedPart) and name in ("detached", "change_count"):
            if name == "detached":  # tshark has this name for the byte in every version
                yield NAMES[name], record.detached | record.change_count
            continue
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dis.Pdu.__base__):
                yield from iter_expected_fields(item)
                continue
            default_names = {dis.EntityId: ID, dis.EntityType: TYPE}.get(type(item))
            names = (NAMES.get(keys[0]) or NAMES.get(name, default_names)).split()
            yield from zip(names, item if len(names) > 1 else [item], strict=name != "radio_type")


def matches_dissection(value, text):
    if isinstance(value, bytes):
        return text.replace(":", "").startswith(value.hex())  # it shows a signal with its padding
    if isinstance(value, int):
        return int(text, 0) in (value, value - 2**16)  # it takes one index as signed
    return type(value)(text) == value


@pytest.fixture(scope="module")
def dissections():
    datagrams = [dis.encode(pdu) for cls, version in COMPARED_TYPES for pdu in generate_samples(cls, version)]
    return dict(zip(datagrams, run_dissector(datagrams), strict=True))


@pytest.mark.parametrize(("cls", "version"), COMPARED_TYPES, ids=get_class_name)
def test_tshark_reads_each_field_as_encoded(cls, version, dissections):
    for pdu in generate_samples(cls, version):
        data = dis.encode(pdu)
        dissection = dissections[data]
        assert not dissection.is_malformed
        assert dissection.get_values("dis.pdu_length") == [str(len(data))]
        assert dissection.get_values("dis.proto_fam") == [str(cls.family)]
        texts_by_name = {}
        for name, value in dissection.fields:
            texts_by_name.setdefault("category" if name.startswith("dis.category") else name[4:], []).append(value)
        for name, value in iter_expected_fields(pdu):
            text = texts_by_name[name].pop(0)
            assert matches_dissection(value, text), (name, value, text)


def test_computed_and_split_fields():
    beam = dis.EmitterBeam(jamming_technique=(1, 2, 3, 4), targets=[dis.TrackJam()] * 2)
    pdus = [
        dis.DataPdu(timestamp=2**31, variable_datums=[dis.VariableDatum(value=b"abc", unused_bits=3)]),
        dis.StartResumePdu(real_world_time=dis.Clock(24, 2**31), simulation_time=dis.Clock(2, 2**30)),
        dis.ElectromagneticEmissionPdu(systems=[dis.EmitterSystem(beams=[beam, dis.EmitterBeam()])]),
        dis.SignalPdu(data=bytes(123)),
        dis.TransmitterPdu(radio_type="7.1.225.2.1.1.2", spread_spectrum=1, antenna_pattern=dis.BeamPattern()),
        dis.DetonationPdu(descriptor=dis.ExplosionDescriptor()),
        dis.CommentPdu.of("Cease fire"),
    ]
    data, start, emission, signal, transmitter, detonation, comment = run_dissector(map(dis.encode, pdus))
    assert data.get_values("dis.datum_length") == ["21"]
    assert float(data.get_values("dis.timestamp")[0]) == pytest.approx(1800, abs=2e-6)
    assert list(map(float, start.get_values("dis.clocktime"))) == pytest.approx([88_200, 8100], abs=0.002)
    assert emission.get_values("dis.electromagnetic.emission.data_length") == ["35"]
    assert emission.get_values("dis.em.beam.data_length") == ["17", "13"]
    assert int(emission.get_values("dis.jamming_mode_seq")[0], 0) == 0x01020304
    assert signal.get_values("dis.radio.data_length") == ["984"]
    assert transmitter.get_values("dis.radio.nomenclature") == ["258"]
    assert transmitter.get_values("dis.radio.mod_type.frequency_hopping") == ["1"]
    assert transmitter.get_values("dis.radio.antenna_pattern_type") == ["1"]
    assert transmitter.get_values("dis.radio.antenna_pattern_length") == ["40"]
    assert int(detonation.get_values("dis.pdustatus.dti")[0], 0) == 2
    assert comment.get_values("dis.hf_dis_variable_datum_value_as_text") == ["Cease fire"]
