"""The registry's cache of valid PDUs, which must never change the result of validation."""

from disworld.protocol import CommentPdu, Pdu, PduTypes, Unknown, encode
from disworld.protocol.wire import U32, registry


class VendorPdu(Pdu):
    pdu_type = 200
    family = 200
    value: U32 = 0


def find_error_indices(types, *pdus):
    starts = [sum(map(len, pdus[:index])) for index in range(len(pdus))]
    ends = [start + len(pdu) for start, pdu in zip(starts, pdus, strict=True)]
    return list(types.find_errors(b"".join(pdus), starts, ends))


def test_a_repeated_invalid_pdu_is_an_error_each_time():
    valid = encode(CommentPdu.of("hi"))
    invalid = valid[:31] + b"\x09" + valid[32:]  # the number of variable datums
    assert find_error_indices(PduTypes(), valid, invalid, valid, invalid) == [1, 3]


def test_a_valid_body_is_validated_again_under_another_pdu_type():
    comment = encode(CommentPdu.of("hi"))
    assert find_error_indices(PduTypes(), comment, comment[:2] + b"\x02" + comment[3:]) == [1]


def test_a_valid_unknown_pdu_is_validated_again_after_its_type_is_added():
    types = PduTypes()
    header_only = encode(Unknown(pdu_type=200))
    assert find_error_indices(types, header_only) == []
    types.add(VendorPdu)
    assert find_error_indices(types, header_only) == [0]


def test_the_cache_ignores_timestamps_and_is_bounded(monkeypatch):
    monkeypatch.setattr(registry, "_MAX_CACHED_PDU_COUNT", 10)
    types = PduTypes()
    find_error_indices(types, *(encode(CommentPdu(timestamp=timestamp)) for timestamp in range(5)))
    find_error_indices(types, encode(CommentPdu.of("x" * 2000)))
    assert len(types._valid_pdus) == 1
    find_error_indices(types, *(encode(CommentPdu.of(str(number))) for number in range(25)))
    assert len(types._valid_pdus) <= 10
