"""The registry of PDU classes by type number and name, which decodes datagrams and JSON lines into them."""

from collections.abc import Iterable, Iterator, Sequence

from .codec import Decoder, compile_encoder, compile_pdu_decoder, compile_validator
from .compounds import UnknownSizeError
from .declarations import get_layout
from .errors import DecodeError, EncodeError, make_encode_error
from .field_types import U8, Fields, get_integer_type
from .framing import walk
from .header import HEADER_SIZE, VERSIONS, Pdu, Unknown
from .jsonlines import parse_json_fields
from .names import format_suggestion, normalize_name
from .records import to_snake_name
from .typed_json import TypedJsonDecoder

_TYPE_KEYS = ("pdu", "pdutype")  # the normalized JSON keys that give a PDU's type
_UNKNOWN_NAME = "unknown"
_TIMESTAMP_START = 4
_TIMESTAMP_END = 8
# These limit the cache of valid PDUs to 8 MB.
_MAX_CACHED_PDU_COUNT = 8192
_MAX_CACHED_PDU_SIZE = 1024


class PduRegistry:
    """A set of PDU classes. A type number with no class is decoded as `Unknown`."""

    def __init__(self, classes: Iterable[type[Pdu]]) -> None:
        self._classes_by_number: dict[int, type[Pdu]] = {}
        self._classes_by_name: dict[str, type[Pdu]] = {_UNKNOWN_NAME: Unknown}
        stubs: list[Decoder] = [self._compile_and_decode] * 256
        self._decoders = [stubs.copy() if version in VERSIONS else stubs for version in range(256)]
        """Indexed by the header's version, and then by its PDU type."""
        self._validators: dict[int, Decoder] = {}
        """Keyed by `version << 8 | pdu_type`."""
        self._valid_pdus: set[bytes] = set()
        """Recently validated PDUs without their timestamps, since heartbeats repeat all the other bytes."""
        self._type_number_cache: dict[tuple[type[Pdu], ...], frozenset[int]] = {}
        self.typed_json_decoder = TypedJsonDecoder()
        """The fast path of `from_json`."""
        for cls in classes:
            self._register_class(cls)

    def add(self, cls: type[Pdu]) -> None:
        """Register `cls`. Raise TypeError for an invalid declaration, or ValueError if its number or name is taken."""
        if not (isinstance(cls, type) and issubclass(cls, Pdu)):
            raise TypeError(f"{cls!r} is not a subclass of Pdu")
        layout = get_layout(cls)
        for name, minimum in (("pdu_type", 1), ("family", 0)):
            if getattr(cls, name) not in range(minimum, 256):
                raise TypeError(f"{cls.__name__} must set {name} to a number from {minimum} to 255")
        # Some errors in a declaration appear only when it is compiled.
        compile_pdu_decoder(cls, VERSIONS[-1])
        compile_encoder(layout, cls.__name__, VERSIONS[-1])
        self._register_class(cls)

    def _register_class(self, cls: type[Pdu]) -> None:
        name = _normalize_type_name(cls.__name__)
        _check_no_conflict(f"type {cls.pdu_type}", self._classes_by_number.get(cls.pdu_type), cls)
        _check_no_conflict(f"name {cls.__name__}", self._classes_by_name.get(name), cls)
        self._classes_by_number[cls.pdu_type] = cls
        self._classes_by_name[name] = cls
        self.typed_json_decoder.add_class(cls)
        self._validators.clear()
        self._valid_pdus.clear()
        self._type_number_cache.clear()
        for version in VERSIONS:
            self._decoders[version][cls.pdu_type] = self._compile_and_decode

    def __iter__(self) -> Iterator[type[Pdu]]:
        """Iterate over the classes in order of type number."""
        return (self._classes_by_number[number] for number in sorted(self._classes_by_number))

    def __getitem__(self, key: int | str) -> type[Pdu]:
        """Return the class for a number, or a name such as `fire` or `EntityStatePdu`; `Unknown` for other numbers."""
        if type(key) is int and key in self._classes_by_number:
            return self._classes_by_number[key]
        if _normalize_type_name(str(key)) == _UNKNOWN_NAME:
            return Unknown
        return self._classes_by_number.get(self.resolve_type_number(key), Unknown)

    def resolve_type_number(self, key: int | str) -> int:
        """Return the type number for a name or a number. Raise EncodeError, which suggests a name, if it is invalid."""
        if not isinstance(key, str) or not key.strip()[:1].isalpha():
            number: int = get_integer_type(U8).normalize(key, "pdu_type")
            return number
        cls = self._classes_by_name.get(_normalize_type_name(key), Unknown)
        if cls is Unknown:
            raise EncodeError(f"there is no PDU type {key!r}; {format_suggestion(key, map(to_snake_name, self))}")
        return cls.pdu_type

    def decode(self, datagram: bytes) -> Iterator[Pdu]:
        """Yield the PDUs of `datagram` in order. Raise DecodeError on reaching a malformed one."""
        size = len(datagram)
        # The fast path is for a datagram that is exactly one PDU, by the length in bytes 8 and 9 of its header.
        if size >= HEADER_SIZE and datagram[8] * 256 + datagram[9] == size and type(datagram) is bytes:
            try:
                pdu: Pdu = self._decoders[datagram[0]][datagram[2]](datagram, 0, size)
            except UnknownSizeError:
                pdu = self._decode_span(datagram, 0, size)
            yield pdu
        else:
            datagram = bytes(datagram)
            for offset, length in walk(datagram):
                yield self._decode_span(datagram, offset, offset + length)

    def decode_one(self, datagram: bytes) -> Pdu:
        """Return the first PDU of `datagram`, ignoring the rest. Raise DecodeError if that PDU is malformed."""
        for pdu in self.decode(datagram):
            return pdu
        raise AssertionError("walk neither yielded a PDU nor raised DecodeError")

    def decode_many(self, pdus: Sequence[bytes]) -> list[Pdu]:
        """Return `decode_one` of each of `pdus`, which must be single PDUs as `walk` delimits them."""
        decoders = self._decoders
        try:
            return [decoders[pdu[0]][pdu[2]](pdu, 0, len(pdu)) for pdu in pdus]
        except (DecodeError, UnknownSizeError):
            return list(map(self.decode_one, pdus))

    def find_errors(self, data: bytes, starts: Iterable[int], ends: Iterable[int]) -> dict[int, DecodeError]:
        """Return the error that `decode_one` would raise for each malformed PDU in `data`, by the PDU's index.

        `starts` and `ends` are the offsets of PDUs as `walk` delimits them. Only invalid ones are decoded.
        """
        errors = {}
        validators = self._validators
        valid_pdus = self._valid_pdus
        for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            content = data[start : start + _TIMESTAMP_START] + data[start + _TIMESTAMP_END : end]
            if content in valid_pdus:
                continue
            version = data[start]
            pdu_type = data[start + 2]
            key = version << 8 | pdu_type
            validator = validators.get(key)
            if validator is None:
                validator = compile_validator(self._classes_by_number.get(pdu_type, Unknown), version)
                validators[key] = validator
            try:
                validator(data, start, end)
            except (DecodeError, UnknownSizeError):  # the decoder may still accept it as a sender's known deviation
                try:
                    self.decode_one(data[start:end])
                except DecodeError as error:
                    errors[index] = error.with_traceback(None)
                    continue
            if len(content) <= _MAX_CACHED_PDU_SIZE:
                if len(valid_pdus) >= _MAX_CACHED_PDU_COUNT:
                    valid_pdus.clear()
                valid_pdus.add(content)
        return errors

    def get_type_numbers(self, pdu_classes: tuple[type[Pdu], ...]) -> frozenset[int]:
        """Return the type numbers of the PDUs that may be decoded as an instance of one of `pdu_classes`.

        Raise ValueError if no PDU could match one of them, because it is not registered.
        """
        if pdu_classes not in self._type_number_cache:
            for cls in pdu_classes:
                self._require_registered(cls)
            numbers = set()
            for number in range(256):
                # A PDU of a registered type is also decoded as Unknown if it has a record of unknown size.
                if issubclass(self._classes_by_number.get(number, Unknown), pdu_classes) or Unknown in pdu_classes:
                    numbers.add(number)
            self._type_number_cache[pdu_classes] = frozenset(numbers)
        return self._type_number_cache[pdu_classes]

    def _require_registered(self, cls: type[Pdu]) -> None:
        if not any(issubclass(registered, cls) for registered in (*self, Unknown)):
            raise ValueError(
                f"the node does not decode {getattr(cls, '__name__', cls)}; "
                "list it in a system's pdu_types, or pass its file as plugin=[...]"
            )

    def _decode_span(self, data: bytes, start: int, end: int) -> Pdu:
        try:
            pdu: Pdu = self._decoders[data[start]][data[start + 2]](data, start, end)
        except UnknownSizeError:
            pdu = compile_pdu_decoder(Unknown, data[start])(data, start, end)
        return pdu

    def _compile_and_decode(self, data: bytes, start: int, end: int) -> object:
        """Compile a decoder on first use, and call it. This is the stub in `_decoders`, also for invalid versions."""
        version = data[start]
        pdu_type = data[start + 2]
        if version not in VERSIONS:
            next(walk(data))  # raises the DecodeError for the version
        decoder = compile_pdu_decoder(self._classes_by_number.get(pdu_type, Unknown), version)
        self._decoders[version][pdu_type] = decoder
        return decoder(data, start, end)

    def from_json(self, line: bytes | str) -> Pdu:
        """Return the PDU that a JSON `line` describes. Raise EncodeError, which names the invalid field."""
        pdu = self.typed_json_decoder.try_decode(line)
        if pdu is None:
            return self._normalize_json_fields(parse_json_fields(line))
        return pdu

    def _normalize_json_fields(self, fields: Fields) -> Pdu:
        type_values = [fields.pop(key) for key in list(fields) if key[:1] in "pP" and normalize_name(key) in _TYPE_KEYS]
        type_values = [value for value in type_values if value is not None]
        # "pdu": "unknown" selects the class Unknown, and gives no type number.
        specific_values = [value for value in type_values if _normalize_type_name(str(value)) != _UNKNOWN_NAME]
        numbers = {self.resolve_type_number(value) for value in specific_values}
        if not numbers:
            raise EncodeError('the line has no pdu_type; give a number or a name, such as "pdu_type": "fire"')
        if len(numbers) > 1:
            expected = f"{self.resolve_type_number(specific_values[0])}, to go with {specific_values[0]!r}"
            raise make_encode_error("pdu_type", expected, specific_values[1])
        [number] = numbers
        cls = self[number] if specific_values == type_values else Unknown
        if cls is Unknown:
            fields["pdu_type"] = number
        pdu: Pdu = get_layout(cls).normalize(fields, cls.__name__)
        return pdu


def _normalize_type_name(name: str) -> str:
    return normalize_name(name).removesuffix("pdu")


def _check_no_conflict(description: str, registered_class: type | None, new_class: type) -> None:
    if registered_class and registered_class is not new_class:
        class_names = f"{_get_qualified_name(registered_class)} and {_get_qualified_name(new_class)}"
        raise ValueError(f"PDU {description} has two layouts: {class_names}")


def _get_qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
