"""The codec against PyPI's opendis in one run: `python tests/benchmarks/codec.py`. Exits 1 if a target is missed."""

import os
import subprocess
import sys
from io import BytesIO
from tempfile import TemporaryDirectory
from time import process_time

from opendis.DataOutputStream import DataOutputStream
from opendis.PduFactory import createPdu

from disworld import protocol as dis
from disworld.protocol import decode, encode
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.protocol.bulk.states import entity_states

BATCH = 200
FRAME = 100_000 // 60  # what the Receiver gets at once from 100,000 entities that each send once a second
LARGE = 20_000
ROUNDS = 60
BULK_TARGET = 150
IMPORT_TARGET_S = 0.1
LOCATION_ECEF_M = (507_000.5, -4_880_000.25, 4_064_000.75)


def build_entity_state(number):
    return dis.EntityStatePdu(
        entity_id=dis.EntityId(1, 3001, number),
        entity_type=dis.EntityType(1, 2, 225, 85, 11, number % 14, 0),
        marking=f"N{number}",
        location_ecef_m=LOCATION_ECEF_M,
        velocity_mps=(50.0, number / 7, 1.0),
        algorithm=4,
    )


def build_fire(number):
    shell = dis.MunitionDescriptor(dis.EntityType(2, 2, 225, 2, 13, 1, 0), 1000, 1000, 1)
    return dis.FirePdu(firing_id=dis.EntityId(1, 3001, number), location_ecef_m=LOCATION_ECEF_M, descriptor=shell)


def build_signal(number):
    """20 ms of speech at 8 kHz."""
    return dis.SignalPdu(reference_id=dis.EntityId(1, 3001, number), encoding=1, samples=160, data=bytes(range(160)))


def build_transmitter(number):
    """With nothing after the fixed part, as opendis reads no more."""
    return dis.TransmitterPdu(
        reference_id=dis.EntityId(1, 3001, number), frequency_hz=243_000_000, antenna_ecef_m=LOCATION_ECEF_M
    )


def build_data(number):
    return dis.DataPdu(
        request_id=number,
        fixed_datums=[dis.FixedDatum(240_000 + index, number) for index in range(4)],
        variable_datums=[dis.VariableDatum(11_000, b"A datum of thirty-two characters")],
    )


def build_emission(number):
    beam = dis.EmitterBeam(frequency_hz=9e9, targets=[dis.TrackJam(dis.EntityId(1, 3002, number))])
    return dis.ElectromagneticEmissionPdu(systems=[dis.EmitterSystem(name=28_665, beams=[beam])])


CASES = {build_entity_state: 6, build_fire: 4, build_signal: 4, build_transmitter: 4, build_data: 4, build_emission: 4}


def decode_with_disworld(datagrams):
    for datagram in datagrams:
        for _ in decode(datagram):
            pass


def encode_with_disworld(pdus):
    for pdu in pdus:
        encode(pdu)


def decode_with_opendis(datagrams):
    for datagram in datagrams:
        createPdu(datagram)


def serialize_opendis_pdu(pdu):
    stream = BytesIO()
    pdu.serialize(DataOutputStream(stream))
    return stream.getvalue()


def encode_with_opendis(pdus):
    for pdu in pdus:
        serialize_opendis_pdu(pdu)


def read_columns(datagrams):
    states = entity_states(datagrams)
    return states.key, states.kinematics


def measure_best_times(*jobs):
    """Seconds an item for each job. They take turns, so that a busy spell of the machine slows them all."""
    best = [float("inf")] * len(jobs)
    for _ in range(ROUNDS):
        for index, (function, items) in enumerate(jobs):
            start = process_time()
            function(items)
            best[index] = min(best[index], (process_time() - start) / len(items))
    return best


def measure_import_s():
    """With bytecode cached, as it is once installed."""
    script = "import numpy, time; t = time.process_time(); import disworld.protocol; print(time.process_time() - t)"
    with TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        return min(float(subprocess.check_output([sys.executable, "-c", script], env=environment)) for _ in range(5))


def iter_results():
    for build, target in CASES.items():
        name = build.__name__.removeprefix("build_")
        datagrams = [encode(build(number)) for number in range(1, BATCH + 1)]
        ours = [next(decode(datagram)) for datagram in datagrams]
        theirs = list(map(createPdu, datagrams))
        for datagram, pdu in zip(datagrams, theirs, strict=True):  # both sides do the whole job
            assert serialize_opendis_pdu(pdu) == datagram, build
        yield (
            f"{name} decode",
            *measure_best_times((decode_with_disworld, datagrams), (decode_with_opendis, datagrams)),
            target,
        )
        yield f"{name} encode", *measure_best_times((encode_with_disworld, ours), (encode_with_opendis, theirs)), target
    large = [encode(build_entity_state(number)) for number in range(1, LARGE + 1)]
    assert len(set(read_columns(large)[0].tolist())) == LARGE
    datagrams = large[:FRAME]
    batch = Datagrams.from_payloads(large[:FRAME])
    received, listed, columns, theirs = measure_best_times(
        (lambda _: entity_states(batch), datagrams),
        (entity_states, datagrams),
        (read_columns, datagrams),
        (decode_with_opendis, datagrams[:BATCH]),
    )
    yield f"bulk, {FRAME:,} in one buffer", received, theirs, BULK_TARGET
    yield f"bulk, {FRAME:,} in a list", listed, theirs, BULK_TARGET
    yield "  and on to native columns", columns, theirs, None
    yield (
        f"bulk, {LARGE:,} in a list",
        *measure_best_times((entity_states, large), (decode_with_opendis, large[:BATCH])),
        BULK_TARGET,
    )


def main():
    missed = False
    print(f"{'':26}{'disworld µs':>12}{'opendis µs':>12}{'ratio':>8}{'target':>8}")
    for name, ours, theirs, target in iter_results():
        misses = target is not None and theirs / ours < target
        missed |= misses
        print(
            f"{name:26}{ours * 1e6:12.3f}{theirs * 1e6:12.2f}{theirs / ours:8.1f}{target or '':>8}{'  MISSED' * misses}"
        )
    seconds = measure_import_s()
    misses = seconds > IMPORT_TARGET_S
    print(f"import, after numpy's: {seconds:.3f} s, target {IMPORT_TARGET_S} s{'  MISSED' * misses}")
    return int(missed or misses)


if __name__ == "__main__":
    sys.exit(main())
