"""Generates the Python source of one decoder or encoder, in which adjacent fixed-size fields share one `struct` call.

The builders' methods take and return strings of source code: names of variables, and expressions. A `path` is the
dotted name of a field for error messages, in which `{}` stands for the index in an enclosing list.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from struct import Struct, calcsize
from typing import Any, NamedTuple

from .errors import DecodeError, EncodeError

SKIPPED_VALUE = "0"  # the placeholder expression for a value that a validator does not unpack
_MAX_ARGUMENTS = 30  # Python passes more than this through a list, which is slower than a second call


def get_code_size(code: str) -> int:
    """Return the size in bytes of the `struct` format `code`, with no alignment."""
    return calcsize(">" + code)


def join_path(path: str, name: str) -> str:
    """Return the path of the field `name` in the record at `path`. Either may be empty."""
    if path and name:
        return f"{path}.{name}"
    return path or name


def get_parameter_names(rule: Callable[..., Any]) -> tuple[str, ...]:
    """Return the names of the positional parameters of `rule`, which are the names of the fields that it takes."""
    return rule.__code__.co_varnames[: rule.__code__.co_argcount]


class CodeBuilder:
    """Accumulates the source of one function for DIS `version`. `title` names the PDU in error messages."""

    def __init__(self, title: str, version: int) -> None:
        self.title = title
        self.version = version
        self.scopes: list[dict[str, str]] = []
        """For each enclosing record, the expression that holds each of its fields, counts and flags."""
        self.indices: list[str] = []
        """The index variable of each enclosing list."""
        self.referenced_fields: set[str] = set()
        """The names of the fields on which the layout of others depends."""
        self._lines: list[str] = []
        self._globals: dict[str, Any] = {}
        self._indent_level = 1
        self._name_counter = count()

    def make_variable(self) -> str:
        """Return an unused variable name."""
        return f"v{next(self._name_counter)}"

    def add_constant(self, value: object) -> str:
        """Add `value` to the generated function's globals, and return its name."""
        name = f"c{next(self._name_counter)}"
        self._globals[name] = value
        return name

    def lookup_field(self, name: str) -> str:
        """Return the expression for the earlier field `name`, innermost record first. Raise TypeError if absent."""
        self.referenced_fields.add(name)
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        raise TypeError(f"{self.title}: {name} must be declared before the field that depends on it")

    def format_call(self, rule: Callable[..., Any]) -> str:
        """Return an expression that calls `rule` with the fields that its parameters name."""
        arguments = ", ".join(map(self.lookup_field, get_parameter_names(rule)))
        return f"{self.add_constant(rule)}({arguments})"

    def emit_line(self, statement: str) -> None:
        """Append `statement` at the current indentation."""
        self._lines.append("    " * self._indent_level + statement)

    def assign_variable(self, expression: str) -> str:
        """Emit an assignment of `expression` to a new variable, and return the variable's name."""
        name = self.make_variable()
        self.emit_line(f"{name} = {expression}")
        return name

    def flush(self) -> None:
        """Emit any pending statements. The base class has none."""

    @contextmanager
    def open_block(self, header: str) -> Iterator[None]:
        """Emit the compound statement `header`, such as `if x`, and indent the lines emitted inside the context."""
        self.emit_line(header + ":")
        self._indent_level += 1
        yield
        self.flush()
        self._indent_level -= 1

    def format_path(self, path: str) -> str:
        """Return an expression for `path` with the current list indices filled in."""
        return f"{path!r}.format({', '.join(self.indices)})"

    def compile_function(self, parameters: str) -> Callable[..., Any]:
        """Compile the emitted lines as the body of a function with the comma-separated `parameters`."""
        source = "\n".join([f"def function({parameters}):", *self._lines])
        exec(compile(source, f"<{self.title}, version {self.version}>", "exec"), self._globals)
        function: Callable[..., Any] = self._globals["function"]
        return function


class DecoderBuilder(CodeBuilder):
    """Builds a decoder, which reads `data` from `offset` up to the variable that `self.end` names.

    An `exact` decoder counts the final padding even if it is missing, so its caller can tell whether a layout fits.
    With `required_fields` it builds a validator, which makes every check but unpacks only the fields of those names.
    """

    def __init__(self, title: str, version: int, exact: bool = False, required_fields: set[str] | None = None) -> None:
        super().__init__(title, version)
        self.exact = exact
        self.validate_only = required_fields is not None
        self.end = "end"
        self.scopes.append({})
        self._required_fields = required_fields or set()
        self._pending_codes: list[tuple[str, str]] = []
        """The `struct` code and the path of each fixed-size item that the next unpack call covers."""
        self._pending_variables: list[str] = []
        self._deferred_lines: list[str] = []

    def unpack_fixed(self, code: str, path: str, value_count: int = 1) -> list[str]:
        """Add the `struct` format `code` to the pending unpack call, and return the variables for its values."""
        variables = [self.make_variable() for _ in range(value_count)]
        self._pending_codes.append((code, path))
        self._pending_variables += variables
        return variables

    def skip_fixed(self, size: int, path: str) -> None:
        """Add `size` bytes that are bounds-checked, but not unpacked, to the pending unpack call."""
        self.unpack_fixed(f"{size}x", path, 0)

    def unpack_or_skip(self, code: str, path: str, value_count: int = 1) -> list[str]:
        """Do as `unpack_fixed`, except that a validator skips the bytes and gets `SKIPPED_VALUE` for each value."""
        if self.validate_only:
            self.skip_fixed(get_code_size(code), path)
            return [SKIPPED_VALUE] * value_count
        return self.unpack_fixed(code, path, value_count)

    @contextmanager
    def enter_field(self, name: str) -> Iterator[None]:
        """Clear `validate_only` inside the context if `name` is one of the required fields."""
        previous = self.validate_only
        if name in self._required_fields:
            self.validate_only = False
        yield
        self.validate_only = previous

    def defer_line(self, statement: str) -> None:
        """Emit `statement`, which must read no bytes, after the pending unpack call instead of ending that call."""
        self._deferred_lines.append(statement)

    def mark_offset(self) -> str:
        """Return a new variable that holds the offset of the next item, without ending the pending unpack call."""
        name = self.make_variable()
        pending_size = self._get_pending_size()
        if pending_size:
            super().emit_line(f"{name} = offset + {pending_size}")
        else:
            super().emit_line(f"{name} = offset")
        return name

    def emit_line(self, statement: str) -> None:
        """Emit the pending unpack call, and then `statement`."""
        self.flush()
        super().emit_line(statement)

    def flush(self) -> None:
        """Emit the pending unpack call with its bounds check, and then the deferred statements."""
        size = self._get_pending_size()
        codes = self._pending_codes
        variables = self._pending_variables
        deferred_lines = self._deferred_lines
        # Reset these first, because emit_line calls flush again.
        self._pending_codes = []
        self._pending_variables = []
        self._deferred_lines = []
        if size:
            arguments = ", ".join([repr(self.title), self.add_constant(codes), "offset", self.end, *self.indices])
            make_error = self.add_constant(_make_truncation_error)
            self.emit_line(f"if offset + {size} > {self.end}: raise {make_error}({arguments})")
            if variables:
                unpack = self.add_constant(Struct(">" + "".join(code for code, _ in codes)).unpack_from)
                self.emit_line(f"{', '.join(variables)}, = {unpack}(data, offset)")
            self.emit_line(f"offset += {size}")
        for statement in deferred_lines:
            self.emit_line(statement)

    def raise_if(self, condition: str, reason: str, path: str, problem: str, offset: str = "offset") -> None:
        """Emit a check that raises DecodeError if `condition` is true. `problem` is the body of an f-string."""
        arguments = f"{reason!r}, {self.title!r}, {self.format_path(path)}, {offset}, f{problem!r}"
        self.emit_line(f"if {condition}: raise {self.add_constant(DecodeError)}({arguments})")

    def _get_pending_size(self) -> int:
        return sum(get_code_size(code) for code, _ in self._pending_codes)


def _make_truncation_error(
    title: str, codes: list[tuple[str, str]], offset: int, end: int, *indices: int
) -> DecodeError:
    """Return the error for the first item of an unpack call at `offset` that extends beyond `end`."""
    for code, path in codes:
        size = get_code_size(code)
        if offset + size > end:
            problem = f"is cut off: it takes {size} bytes, and {end - offset} remain"
            return DecodeError("truncated", title, path.format(*indices), offset, problem)
        offset += size
    raise AssertionError(f"no item extends beyond end={end}")


class _PackCall:
    """The format and the argument expressions of one `struct.pack` call."""

    def __init__(self) -> None:
        self.code = ""
        self.values: list[str] = []


class WriteOffset(NamedTuple):
    """A position in an encoder's output: the number of fixed-size bytes, and of segments, before it."""

    fixed_size: int
    segment_count: int


class EncoderBuilder(CodeBuilder):
    """Builds an encoder. It packs in its last statement, so a length field can precede the bytes that it measures."""

    def __init__(self, title: str, version: int) -> None:
        super().__init__(title, version)
        self._segments: list[_PackCall | str] = []
        """The output in order: pack calls, and variables that hold bytes."""

    def pack_fixed(self, code: str, *values: str) -> None:
        """Append the expressions `values` to the output, in the `struct` format `code`."""
        pack_call = self._segments[-1] if self._segments else None
        if not isinstance(pack_call, _PackCall) or len(pack_call.values) + len(values) > _MAX_ARGUMENTS:
            pack_call = _PackCall()
            self._segments.append(pack_call)
        pack_call.code += code
        pack_call.values += values

    def append_bytes(self, variable: str) -> None:
        """Append the bytes in `variable`, whose length is known only at run time, to the output."""
        self._segments.append(variable)

    def mark_offset(self) -> WriteOffset:
        """Return the current position in the output."""
        fixed_size = sum(get_code_size(segment.code) for segment in self._segments if isinstance(segment, _PackCall))
        return WriteOffset(fixed_size, len(self._segments))

    def format_size_since(self, start: WriteOffset) -> str:
        """Return an expression for the number of bytes of output after `start`."""
        terms = [str(self.mark_offset().fixed_size - start.fixed_size)]
        terms += [f"len({segment})" for segment in self._segments[start.segment_count :] if isinstance(segment, str)]
        return f"({' + '.join(terms)})"

    def align(self, start: WriteOffset, multiple: int) -> None:
        """Append zeros until the size of the output after `start` is a multiple of `multiple` bytes."""
        padding_by_size = self.add_constant([bytes(size) for size in range(multiple)])
        self.append_bytes(self.assign_variable(f"{padding_by_size}[-{self.format_size_since(start)} % {multiple}]"))

    def format_output(self) -> str:
        """Return an expression that concatenates all the output."""
        terms = []
        for segment in self._segments:
            if isinstance(segment, str):
                terms.append(segment)
            else:
                pack = self.add_constant(Struct(">" + segment.code).pack)
                terms.append(f"{pack}({', '.join(segment.values)})")
        return " + ".join(terms) or "b''"

    @contextmanager
    def open_buffered_block(self, header: str, assignment: str) -> Iterator[None]:
        """Open a block with a separate output, which becomes the right-hand side of `assignment`, such as `v1 +=`."""
        outer_segments = self._segments
        self._segments = []
        with self.open_block(header):
            yield
            self.emit_line(f"{assignment} {self.format_output()}")
        self._segments = outer_segments

    def raise_if(self, condition: str, path: str, problem: str) -> None:
        """Emit a check that raises EncodeError if `condition` is true. `problem` is the body of an f-string."""
        full_path = self.format_path(join_path(self.title, path))
        self.emit_line(f"if {condition}: raise {self.add_constant(EncodeError)}({full_path} + f{' ' + problem!r})")
