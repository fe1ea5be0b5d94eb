"""Seeded PDUs of any type with every field set, for the tests that cover all types."""

import random

from msgspec.structs import asdict

from disworld import protocol as dis
from disworld.protocol.wire import Chosen, Items, Selected
from disworld.protocol.wire.codegen import get_parameter_names
from disworld.protocol.wire.compounds import ListType, UnionFieldType
from disworld.protocol.wire.declarations import get_layout
from disworld.protocol.wire.field_types import Bytes, FloatType, Inferred, IntegerType, VectorType
from disworld.protocol.wire.markings import MarkingType
from disworld.protocol.wire.records import RecordLayout

PDU_CLASSES = list(dis.PduTypes())
CLASS_VERSION_PAIRS = [(cls, version) for cls in PDU_CLASSES for version in (5, 6, 7) if version >= cls.since]

# The ranges of fields that determine another's size or class, and of raw records' tags, which must match no known type.
FIELD_RANGES = {
    "unused_bits": (0, 7),
    "record_bits": (1, 40),
    "RecordSet.count": (0, 3),
    "wire_counts": (0, 2),
    "vertex_counts": (0, 2),
    "IsGroupOfPdu.category": (1, 10),
    "system_type": (1, 14),
    "pattern_type": (2, 6),
    "RawIffLayer.number": (6, 7),
    "record_type": (129, 255),
}
# Sizes at which bytes need no padding, which would be decoded as part of them.
FIELD_SIZES = {
    "RawRecord.data": (2, 10, 18),
    "IffRecord.data": (2, 6),
    "RawEnvironmentRecord.data": (0, 8, 24),
    "RawMember.data": (6,),
    "modulation_parameters": (0, 8, 16),
}


def find_override(overrides, keys, default):
    """Return the value in `overrides` of the first of `keys` that it has, or else `default`."""
    return next((overrides[key] for key in keys if key in overrides), default)


class PduGenerator:
    """Generates random records with `items` items in each list.

    `avoid` lists the union members to exclude, and `fixed` gives values by field name.
    """

    def __init__(self, version, items, seed, avoid=(), fixed=None):
        self.version = version
        self.item_count = items
        self.rng = random.Random(seed)
        self.excluded_classes = avoid
        self.fixed_values = {"version": version, **(fixed or {})}
        self.scopes = []

    def generate_record(self, layout):
        values = {}
        flags = self.rng.getrandbits(16) if self.item_count else 0
        self.scopes.append(values)
        for name, field in layout.fields.items():
            keys = (f"{layout.cls.__name__}.{name}", name)
            if not field.is_in_version(self.version) or (field.when and flags & field.when.mask != field.when.value):
                values[name] = field.default if field.default != [] else []
                continue
            count = self.evaluate_rule(field.extent.rule) if isinstance(field.extent, Items) else None
            fixed_keys = [key for key in keys if key in self.fixed_values]
            if fixed_keys:
                values[name] = self.fixed_values[fixed_keys[0]]
            else:
                values[name] = self.generate_value(field.get_field_type(self.version), keys, count)
        self.scopes.pop()
        return layout.cls(**values)

    def evaluate_rule(self, rule):
        values = {name: value for scope in self.scopes for name, value in scope.items()}
        return rule(*(values[name] for name in get_parameter_names(rule)))

    def generate_value(self, field_type, keys, count=None):
        match field_type:
            case IntegerType():
                minimum, maximum = find_override(FIELD_RANGES, keys, (field_type.min_value, field_type.max_value))
                return self.rng.randint(minimum, maximum)
            case FloatType():
                return self.rng.randint(-99_999, 99_999) / 2  # exact in 32 bits, and in six digits
            case VectorType():
                return tuple(self.generate_value(field_type.element_type, keys) for _ in range(field_type.length))
            case MarkingType():
                return "".join(self.rng.choices("ABCXYZ-789", k=self.rng.randint(1, field_type.size - 1)))
            case Bytes():
                size = self.rng.choice(find_override(FIELD_SIZES, keys, range(1, 20)))
                return self.rng.randbytes(field_type.size or (size if count is None else count))
            case Inferred():
                return False
            case ListType():
                item_count = self.item_count if count is None else count
                return [self.generate_value(field_type.item_type, keys) for _ in range(item_count)]
            case UnionFieldType():
                return self.generate_union_member(field_type)
            case RecordLayout():
                return self.generate_record(field_type)

    def generate_union_member(self, union):
        selector = union.selector
        if isinstance(selector, Chosen):
            return self.generate_record(get_layout(self.evaluate_rule(selector.rule)))
        members = [member for member in union.get_members(self.version) if member.cls not in self.excluded_classes]
        if union.allows_bytes:
            members.append(None)
        member = self.rng.choice(members)
        if member is None:
            return self.rng.randbytes(8 * self.item_count)
        if isinstance(selector, Selected) and selector.field in self.scopes[-1]:
            scope = self.scopes[-1]
            scope[selector.field] = scope[selector.field] & ~selector.mask | selector.cases[member.cls]
        return self.generate_record(member)


def generate_pdu(cls, version=7, items=2, seed=0, **options):
    generator = PduGenerator(version, items, f"{cls.__name__} {version} {items} {seed}", **options)
    return generator.generate_record(get_layout(cls))


def iter_leaves(value, path=""):
    """Yield the path and value of every number, string and bytes value in a PDU."""
    if hasattr(value, "__struct_fields__"):
        for name, item in asdict(value).items():
            yield from iter_leaves(item, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from iter_leaves(item, f"{path}[{index}]" if isinstance(value, tuple) else path)
    elif value is not None:
        yield path, value


def get_class_name(value):
    return getattr(value, "__name__", None)
