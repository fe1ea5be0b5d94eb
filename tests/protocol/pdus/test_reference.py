"""Compares the declarations with the wire format reference, whose notation this file parses independently."""

import re
import struct

import pytest

from disworld import protocol as dis
from disworld.protocol.wire import Pad
from disworld.protocol.wire.declarations import get_layout
from disworld.protocol.wire.field_types import Bytes, Inferred, NumberType, VectorType
from disworld.protocol.wire.markings import MarkingType
from disworld.protocol.wire.records import LayoutField, RecordLayout
from support.prerequisites import get_data_path

from .samples import PDU_CLASSES, get_class_name

CODES = dict(u8="B", u16="H", u32="I", u64="Q", i8="b", i16="h", i32="i", f32="f", f64="d")  # noqa: C408
INTERCOM = ("SpecificDestination", "GroupDestination", "GroupAssignment")
RECORDS = dict(
    pair.split("=")
    for pair in """
    Articulated=ArticulatedPart Attached=AttachedPart EntityTypeVP=EntityTypeChange Association=EntityAssociation
    Munition=MunitionDescriptor Explosion=ExplosionDescriptor Expendable=ExpendableDescriptor VarDatum=VariableDatum
    DePrecisionAimpoint=PrecisionAimpoint DeAreaAimpoint=AreaAimpoint DeTarget=EnergyTarget DeDamage=EnergyDamage
    BeamData=BeamSweep Beam=EmitterBeam Apa=PassiveActivity UaSystem=AcousticSystem UaBeam=AcousticBeam
    Layer2=IffLayer2 Layer3=IffLayer3 Layer4=IffLayer4 Layer5=IffLayer5 Segment=LinearSegment SVR=RawRecord
    Ged1=GroundVehicle Ged2=EnhancedGroundVehicle Ged3=Soldier Ged4=EnhancedSoldier Ged5=RotaryWing
    Ged6=EnhancedRotaryWing Ged7=FixedWing Ged8=EnhancedFixedWing Ged9=LogisticsVehicle GridData0=ByteGrid
    GridData1=ScaledGrid GridData2=FloatGrid Combic=CombicState Flare=FlareState EnvRecord=RawEnvironmentRecord
    LeId=LiveId LePosition=LivePosition LeDr=LiveDeadReckoning Id=EntityId Type=EntityType SimAddr=SimulationAddress
    """.split()  # noqa: SIM905
)


@pytest.fixture(scope="module")
def reference():
    """Each record's fields by its name, and each PDU's family and fields by its number."""
    text = get_data_path("reference/dis-wire-format.md").read_text()
    layouts = {"Pair": "Id a; Id b", "Descriptor": "bytes[16] d", "FixedDatum": "u32 id; u32 value"}
    for tag, name, fields in re.findall(r"^(0x\w+ )?(\w+) \d+\+?: (.+)", text, re.MULTILINE):
        prefix = "u32 type; u16 bits; u8 index; pad1; " if tag else ""
        layouts.setdefault(name, prefix + fields)
    for name in INTERCOM:
        layouts[name] = "u16 type; u16 length; " + layouts[name]
    for number, family, fields in re.findall(r"^(\d+) \w+ \((\d+)\) .+\n  (.+)", text, re.MULTILINE):
        layouts[int(number)] = (int(family), fields)
    return layouts


def get_reference_format(fields, reference):
    """Return a `struct` character for each number, `B` for each other byte, and `|` for a variable-size field."""
    codes = ""
    for field in re.sub(r"(\?[^;]*)", "|", fields).split("; "):
        type_name = field.split(" ")[0]
        match = re.fullmatch(r"pad(\d+)|bytes\[(\d+)\]", type_name)
        if match:
            codes += "x" * int(match[1]) if match[1] else "B" * int(match[2])
        elif type_name in CODES or type_name in reference:
            codes += CODES.get(type_name) or get_reference_format(reference[type_name], reference)
        else:
            codes += "|"
    return codes


def get_declared_format(part):
    match part:
        case NumberType():
            return part.code
        case VectorType():
            return part.element_type.code * part.length
        case RecordLayout():
            return "".join(map(get_declared_format, part.items))
        case LayoutField():
            if part.when or part.size:
                return "|"
            return get_declared_format(part.field_type) if part.is_in_version(7) else ""
        case Pad():
            return "x" * part.get_min_size(7)
        case Inferred():
            return ""
        case Bytes() | MarkingType():
            return "B" * (part.size or 0) or "|"
    if getattr(part, "selector", None):
        return "B" * part.get_min_size(7)
    return getattr(part, "code", "") or "|"


def normalize_format(codes):
    """Make the final padding of a fixed-size record compare equal, whether it is declared as bytes or alignment."""
    if codes.count("|") == 1 and codes.endswith("|"):
        codes = codes.removesuffix("|")
    return re.sub(r"\|+", "|", codes).rstrip("x|")


@pytest.mark.parametrize("cls", PDU_CLASSES, ids=get_class_name)
def test_a_pdu_has_the_stated_numbers_and_padding_in_order(cls, reference):
    family, fields = reference[cls.pdu_type]
    header = get_reference_format(reference["Header"], reference)
    actual = get_declared_format(get_layout(cls))
    expected = header + get_reference_format(fields, reference)
    assert cls.family == family
    assert normalize_format(actual) == normalize_format(expected) or (
        cls is dis.MinefieldDataPdu and actual.startswith(expected)
    )


def test_every_record_has_the_stated_numbers_padding_and_size(reference):
    text = get_data_path("reference/dis-wire-format.md").read_text()
    checked_count = 0
    for tag, name, size, varies in re.findall(r"^(0x\w+ )?(\w+) (\d+)(\+?): ", text, re.MULTILINE):
        cls = getattr(dis, RECORDS.get(name, name), None)
        if not hasattr(cls, "__struct_fields__"):
            continue  # its fields are declared in the PDUs that use it
        layout = get_layout(cls)
        expected = get_reference_format(reference[name], reference)
        assert normalize_format(get_declared_format(layout)) == normalize_format(expected), name
        if not varies:
            aligned_size = (
                -(-layout.get_min_size(7) // 8) * 8 if layout.get_dtype(7) is None else layout.get_min_size(7)
            )
            expected_size = int(size)
            if tag:
                expected_size += 8
            if name in INTERCOM:
                expected_size += 4
            assert aligned_size == expected_size == struct.calcsize(">" + expected), name
        code = tag or next(iter(re.findall(r"=(\d+)", reference[name])), None)
        if code:
            assert layout.tag.value == int(code, 0), name
        checked_count += 1
    assert checked_count == 90
