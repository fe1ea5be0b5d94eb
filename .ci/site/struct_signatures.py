"""A Griffe extension that documents the fields of record classes."""

from typing import Any

import griffe

RECORD_BASES = {"msgspec.Struct", "typing.NamedTuple"}


class StructSignatures(griffe.Extension):
    """Makes a field's comment its docstring, and adds the `__init__` that a Struct or a NamedTuple generates."""

    def on_class(self, *, cls: griffe.Class, **kwargs: Any) -> None:
        """Document the fields of `cls`."""
        for field in cls.attributes.values():
            if field.is_alias or field.docstring:
                continue
            if "class-attribute" in field.labels or "dataclass" in cls.labels:
                _, _, comment = field.source.partition("  # ")
                field.docstring = griffe.Docstring(comment, parent=field) if comment else None

        classes = [*reversed(cls.mro()), cls]
        base_paths = {getattr(base, "canonical_path", base) for ancestor in classes for base in ancestor.bases}
        if base_paths.isdisjoint(RECORD_BASES):
            return
        parameters = {"self": griffe.Parameter("self")}
        for ancestor in classes:
            is_keyword_only = str(ancestor.keywords.get("kw_only")) == "True"
            kind = griffe.ParameterKind.keyword_only if is_keyword_only else griffe.ParameterKind.positional_or_keyword
            for name, field in ancestor.attributes.items():
                if name.startswith("_") or not field.annotation or "instance-attribute" not in field.labels:
                    continue
                parameters[name] = griffe.Parameter(name, annotation=field.annotation, default=field.value, kind=kind)
        cls.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*parameters.values())))
