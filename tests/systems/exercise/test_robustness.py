"""No system raises an exception on corrupted PDUs, and none replies with more than a few PDUs."""

import random
import struct

from disworld.components.exercise import Supplier, Supplies
from disworld.protocol import (
    AcknowledgePdu,
    ActionRequestPdu,
    CollisionPdu,
    CommentPdu,
    CreateEntityPdu,
    DataQueryPdu,
    DesignatorPdu,
    DetonationPdu,
    ElectromagneticEmissionPdu,
    EmitterBeam,
    EmitterSystem,
    EntityId,
    EntityStatePdu,
    EntityType,
    ExplosionDescriptor,
    FirePdu,
    FixedDatum,
    IffPdu,
    RecordQueryRPdu,
    ResupplyReceivedPdu,
    ServiceRequestPdu,
    SetDataPdu,
    StartResumePdu,
    StopFreezeRPdu,
    Supply,
    TransferOwnershipPdu,
    VariableDatum,
    encode,
)

LOCAL_ID = EntityId(1, 1, 1)
PEER_ID = EntityId(9, 9, 1)
SHELL = EntityType(2, 9, 225, 2)
EDGE_VALUES = [
    struct.pack(code, value) for code in (">f", ">d") for value in (float("nan"), float("inf"), 3e38, -1.0, 1e14)
]
EDGE_VALUES += [b"\xff" * 4, bytes(4), b"\0\1", b"\0\2", b"\xff\xfe"]


def build_sample_pdus(location):
    addressed = {"originating_id": PEER_ID, "receiving_id": LOCAL_ID}
    supplies = [Supply(SHELL, 5)]
    parties = {"receiving_id": PEER_ID, "supplying_id": LOCAL_ID}
    values = {
        "fixed_datums": [FixedDatum.from_number(datum, 1.0) for datum in (31300, 31600, 35000, 36400)],
        "variable_datums": [VariableDatum(13000, b"AB"), VariableDatum(31200, struct.pack(">3d", *location))],
    }
    pdu_classes = (StartResumePdu, StopFreezeRPdu, CreateEntityPdu, RecordQueryRPdu, CommentPdu, AcknowledgePdu)
    return [
        *(pdu_class(**addressed) for pdu_class in pdu_classes),
        SetDataPdu(**addressed, **values),
        ActionRequestPdu(**addressed, **values, action=35),
        DataQueryPdu(**addressed, fixed_datum_ids=[31600, 36400], variable_datum_ids=[11000, 13000, 31200]),
        TransferOwnershipPdu(**addressed, transfer_type=2, entity_id=LOCAL_ID),
        EntityStatePdu(entity_id=PEER_ID, location_ecef_m=location, algorithm=4, velocity_mps=(1, 2, 3)),
        FirePdu(firing_id=PEER_ID, target_id=LOCAL_ID, location_ecef_m=location),
        DetonationPdu(target_id=LOCAL_ID, location_ecef_m=location, result=2, location_on_target_m=(9, 0, 0)),
        DetonationPdu(location_ecef_m=location, result=5, descriptor=ExplosionDescriptor(force_kg_tnt=1)),
        CollisionPdu(issuing_id=PEER_ID, colliding_id=LOCAL_ID),
        ServiceRequestPdu(requesting_id=PEER_ID, servicing_id=LOCAL_ID, service_type=1, supplies=supplies),
        ResupplyReceivedPdu(**parties, supplies=supplies),
        ElectromagneticEmissionPdu(emitting_id=PEER_ID, systems=[EmitterSystem(beams=[EmitterBeam()])]),
        IffPdu(emitting_id=PEER_ID, parameters=(0xFFFF,) * 6),
        DesignatorPdu(designating_id=PEER_ID, designated_id=LOCAL_ID, power_w=1),
    ]


def test_corrupted_pdus_from_a_manager_are_handled(make_lossy_harness):
    for seed in range(5):
        harness = make_lossy_harness(seed)
        rng = random.Random(seed)
        node = harness.add_node(manager="9:9")
        truck = harness.spawn(node, components=(Supplier(repair_s=1), Supplies({SHELL: 100})))
        payloads = list(map(encode, build_sample_pdus(tuple(harness.to_ecef(5).tolist()))))
        for _ in range(20):
            for data in payloads:
                edge_value = rng.choice(EDGE_VALUES)
                offset = rng.randrange(12, len(data) - len(edge_value) + 1, 2)
                harness.send_pdus(data[:offset] + edge_value + data[offset + len(edge_value) :])
            harness.run(1, dt=1)
        assert 20 < len(harness.sent_datagrams) < 3 * 20 * len(payloads)
        assert 0 <= truck[Supplies].stock[SHELL] <= 100
