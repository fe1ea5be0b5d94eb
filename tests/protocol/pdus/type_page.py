"""Writes docs/reference/pdu-types.md from the declarations: `python -m tests.protocol.pdus.type_page`."""

from pathlib import Path

from disworld import protocol as dis
from disworld.protocol.wire.compounds import ListType, UnionFieldType
from disworld.protocol.wire.declarations import get_layout
from disworld.protocol.wire.field_types import Bytes, Inferred, NumberType, VectorType
from disworld.protocol.wire.markings import MarkingType
from disworld.protocol.wire.records import IdentifierLayout, LayoutField, RecordLayout

from .evidence import (
    KDIS_PARTIAL_COVERAGE,
    KDIS_TYPES,
    RECORDED_TYPES,
    SINGLE_SOURCE_LAYOUTS,
    TSHARK_PARTIAL_COVERAGE,
    TSHARK_TYPES,
)

PAGE_PATH = Path(__file__).resolve().parents[3] / "docs/reference/pdu-types.md"
NUMBER_TYPE_NAMES = dict(
    zip("BHIQbhiqfd", ("u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64", "f32", "f64"), strict=True)
)

INTRODUCTION = """\
# PDU types

<!-- Generated from the declarations by `python -m tests.protocol.pdus.type_page`. -->

Every class here is imported from `disworld.protocol`; [PDUs](pdus.md) shows how to use them. The layouts were
compiled by comparing open implementations, not from the text of IEEE 1278.1.

## What each type was checked against

- **tshark**: the tests encode generated PDUs in each version, and compare the fields with those that tshark 4.0 shows.
- **KDIS**: its version 7 build (commit 97f8e86) decoded generated PDUs and encoded them to the same bytes. This was
  done once, and the tests do not repeat it. A note gives the part that agreed.
- **Foreign bytes**: the tests decode PDUs from VR-Forces, VBS, JCATS, Disco or open-dis, and encode them again.

Size is the least in bytes, in version 7. Version 4 is read as version 5.
"""


def format_field_type(field_type, records):
    """Return the page's name for `field_type`, and add the layouts that it refers to to `records`, by class name."""
    match field_type:
        case NumberType():
            return NUMBER_TYPE_NAMES[field_type.code]
        case VectorType():
            return f"{field_type.length} × {NUMBER_TYPE_NAMES[field_type.element_type.code]}"
        case Bytes():
            return f"{field_type.size or ''} bytes".strip()
        case MarkingType():
            return f"text of up to {field_type.size - 1}"
        case Inferred():
            return "bool, not sent"
        case ListType():
            return f"list of {format_field_type(field_type.item_type, records)}"
        case UnionFieldType():
            members = [format_field_type(record, records) for record in field_type.records]
            if field_type.allows_bytes:
                members.append("bytes")
            return UNION_NAMES.get(frozenset(record.cls for record in field_type.records)) or " or ".join(members)
        case RecordLayout():
            records.setdefault(field_type.cls.__name__, field_type)
            return field_type.cls.__name__


UNION_NAMES = {frozenset(value.__args__): name for name, value in vars(dis).items() if hasattr(value, "__args__")}


def format_field(field, records):
    notes = [format_field_type(field.field_type, records)]
    if field.when:
        notes.append("optional")
    if field.versions.since == 7:
        notes.append("version 7")
    if field.versions.until == 6:
        notes.append("before version 7")
    return f"`{field.name}` ({', '.join(notes)})"


def format_description(layout):
    """Return the summary line of the class's docstring, and then the details from the nearest docstring with any."""
    if isinstance(layout, IdentifierLayout):
        details = f"Written as `{layout.cls.separator.join(layout.fields)}`."
    else:
        bases = [base for base in layout.cls.__mro__ if base.__module__.startswith("disworld.protocol.pdus")]
        all_details = [(base.__doc__ or "").partition("\n")[2].strip() for base in bases]
        details = next(filter(None, all_details), "")
    summary = layout.cls.__doc__.partition("\n")[0]
    return " ".join(f"{summary} {details}".split())


def format_layout_row(layout, records):
    wire_fields = [item for item in layout.items if isinstance(item, LayoutField)]
    fields = wire_fields + [field for field in layout.fields.values() if field not in wire_fields]
    header_names = dis.Pdu.__struct_fields__ if issubclass(layout.cls, dis.Pdu) else ()
    field_list = ", ".join(format_field(field, records) for field in fields if field.name not in header_names)
    return f"| `{layout.cls.__name__}` | {field_list} | {format_description(layout)} |"


def format_evidence_row(cls):
    pdu_type = cls.pdu_type
    cells = (
        str(pdu_type),
        f"`{cls.__name__}`",
        ", ".join(map(str, range(max(cls.since, 5), 8))),
        str(len(dis.encode(cls()))),
        TSHARK_PARTIAL_COVERAGE.get(pdu_type, "yes" if pdu_type in TSHARK_TYPES else ""),
        KDIS_PARTIAL_COVERAGE.get(pdu_type, "yes" if pdu_type in KDIS_TYPES else ""),
        "yes" if pdu_type in RECORDED_TYPES else "",
    )
    return f"| {' | '.join(cells)} |"


def render_page():
    lines = [INTRODUCTION, "| Type | Class | Versions | Size | tshark | KDIS | Foreign bytes |", "|---" * 7 + "|"]
    lines += map(format_evidence_row, dis.PduTypes())
    lines += ["", "## Layouts that rest on one source, or on none", "", "| Layout | Source |", "|---|---|"]
    lines += [f"| {layout} | {source} |" for layout, source in SINGLE_SOURCE_LAYOUTS.items()]
    records = {}
    table_header = ["| Class | Fields, in wire order | Notes |", "|---|---|---|"]
    lines += ["", "## Fields of the PDUs", "", "Each also has `version`, `exercise`, `timestamp` and `status`.", ""]
    lines += [*table_header, *(format_layout_row(get_layout(cls), records) for cls in dis.PduTypes())]
    rows = {}
    while unlisted_names := records.keys() - rows.keys():
        rows |= {name: format_layout_row(records[name], records) for name in unlisted_names}
    lines += ["", "## Fields of the records", "", *table_header, *(rows[name] for name in sorted(rows))]
    lines += ["", "| Union | Members |", "|---|---|"]
    for name in sorted(UNION_NAMES.values()):
        lines.append(f"| `{name}` | {', '.join(f'`{cls.__name__}`' for cls in getattr(dis, name).__args__)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
