"""Compiles layouts into decoders, validators and encoders, each on first use, and encodes PDUs."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from .codegen import DecoderBuilder, EncoderBuilder
from .compounds import UnknownSizeError
from .declarations import get_layout
from .errors import DecodeError, make_encode_error
from .field_types import FieldType, Unset
from .header import VERSIONS, Pdu, Unknown, VersionType, check_exists_in_version

if TYPE_CHECKING:
    import numpy as np

Decoder = Callable[[bytes, int, int], Any]
"""A function of a datagram and the offsets at which one PDU starts and ends."""

_DECODER_PARAMETERS = "data, offset, end"
_STATUS_OFFSET = 10
_encoders: dict[int, dict[type, Callable[[Any], bytes]]] = {version: {} for version in VERSIONS}


@cache
def compile_decoder(field_type: FieldType, title: str, version: int, *, exact: bool = False) -> Decoder:
    """Return a decoder of `field_type` in DIS `version`, whose error messages begin with `title`.

    If `exact` is true, the decoder returns the value and the offset at which it ends.
    """
    builder = DecoderBuilder(title, version, exact)
    value = field_type.emit_read(builder, "")
    if exact:
        builder.emit_line(f"return {value}, offset")
    else:
        builder.emit_line(f"return {value}")
    return builder.compile_function(_DECODER_PARAMETERS)


@cache
def compile_validator(cls: type[Pdu], version: int) -> Decoder:
    """Return a function that raises the same errors as the decoder of `cls`, and otherwise returns the end offset.

    It creates no objects, and is several times as fast as the decoder.
    """
    layout = get_layout(cls)
    # The first pass finds the fields on which the layout depends. The validator unpacks only those.
    first_pass = DecoderBuilder(cls.__name__, version)
    layout.emit_read(first_pass, "")
    builder = DecoderBuilder(cls.__name__, version, required_fields=first_pass.referenced_fields)
    layout.emit_read(builder, "")
    builder.emit_line("return offset")
    return builder.compile_function(_DECODER_PARAMETERS)


def find_layout_end(cls: type[Pdu], data: bytes, start: int, end: int) -> int | None:
    """Return the offset at which the fields of the PDU at `start` end, or None if they cannot be read before `end`."""
    try:
        layout_end: int = compile_validator(cls, data[start])(data, start, end)
    except (DecodeError, UnknownSizeError):
        return None
    return layout_end


@cache
def compile_encoder(field_type: FieldType, title: str, version: int) -> Callable[[Any], bytes]:
    """Return an encoder of `field_type` in DIS `version`. It may raise any exception for an unnormalized value."""
    builder = EncoderBuilder(title, version)
    field_type.emit_write(builder, "value", "")
    builder.emit_line(f"return {builder.format_output()}")
    return builder.compile_function("value")


def try_decode_exact(cls: type[Pdu], version: int, data: bytes, start: int, end: int) -> Pdu | None:
    """Decode `data[start:end]` with the layout of `version`. Return None unless the layout fills it exactly."""
    with suppress(DecodeError):
        decoder = compile_decoder(get_layout(cls), cls.__name__, version, exact=True)
        result: tuple[Pdu, int] = decoder(data, start, end)
        pdu, layout_end = result
        if layout_end == end:
            return pdu
    return None


@cache
def compile_pdu_decoder(cls: type[Pdu], version: int) -> Decoder:
    """Return the decoder of `cls` in `version`, which also accepts the deviations that `cls` declares."""
    decoder = _build_layout_decoder(cls, version)
    if inspect.getattr_static(cls, "correct_data_lengths") is vars(Pdu)["correct_data_lengths"]:
        return decoder
    correct_data_lengths = cls.correct_data_lengths

    def decode_corrected(data: bytes, start: int, end: int) -> Any:
        corrected = correct_data_lengths(data, start, end)
        if corrected is None:
            return decoder(data, start, end)
        return decoder(corrected, 0, len(corrected))

    return decode_corrected


def _build_layout_decoder(cls: type[Pdu], version: int) -> Decoder:
    """Return a decoder that, in one of `cls.ambiguous_layout_versions`, uses whichever layout fills the PDU."""
    decoder = compile_decoder(get_layout(cls), cls.__name__, version)
    if version not in cls.ambiguous_layout_versions:
        return decoder
    other_version = 6 if version == 7 else 7

    def decode_either_layout(data: bytes, start: int, end: int) -> Any:
        pdu = try_decode_exact(cls, version, data, start, end) or try_decode_exact(cls, other_version, data, start, end)
        if not pdu:
            return decoder(data, start, end)
        pdu.status = data[start + _STATUS_OFFSET] if version == 7 else 0
        return pdu

    return decode_either_layout


def encode(pdu: Pdu, version: int | None = None) -> bytes:
    """Encode `pdu` in DIS `version`, which by default is its own. Raise EncodeError, which names the invalid field."""
    try:
        if version is None or version == pdu.version:
            return _encoders[pdu.version][type(pdu)](pdu)
        if version >= pdu.since and type(pdu) is not Unknown:
            return _encoders[version][type(pdu)](pdu)
    except Exception:  # the encoder is not compiled yet, or a value is not normalized: the slow path handles both
        pass
    return _normalize_and_encode(pdu, version)


def _normalize_and_encode(pdu: Pdu, version: int | None) -> bytes:
    pdu = normalize_pdu(pdu)
    cls = type(pdu)
    target_version = int(pdu.version if version is None else VersionType("B").normalize(version, "version"))
    if target_version != pdu.version:
        check_exists_in_version(cls, target_version)
        if cls is Unknown and type(pdu.version) is not Unset:
            expected = f"{pdu.version}, as a body of unknown layout cannot be converted"
            raise make_encode_error("Unknown.version", expected, target_version)
    encoder = compile_encoder(get_layout(cls), cls.__name__, target_version)
    _encoders[target_version][cls] = encoder
    return encoder(pdu)


def normalize_pdu(pdu: Pdu) -> Pdu:
    """Return a copy of `pdu` with each value converted to its field's type. Raise EncodeError if one is invalid."""
    if not isinstance(pdu, Pdu):
        raise make_encode_error("what is encoded", "a PDU", pdu)
    normalized: Pdu = get_layout(type(pdu)).normalize(pdu, type(pdu).__name__)
    return normalized


def wire_dtype(cls: type[Pdu], version: int = 7) -> "np.dtype[np.void]":
    """Return the big-endian structured numpy dtype of the fixed-size part of `cls` in DIS `version`."""
    import numpy as np  # imported here so that `disworld.protocol` can be imported without numpy

    spec: Any = get_layout(cls).get_dtype_spec(version)[0]
    dtype: np.dtype[np.void] = np.dtype(spec)
    return dtype
