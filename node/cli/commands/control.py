"""`disworld control`: sends simulation management requests to other nodes."""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument

from ....components.exercise.management import DEFAULT_RETRY_INTERVAL_S
from ....protocol import (
    CommentPdu,
    DataQueryPdu,
    DataQueryRPdu,
    EntityId,
    RemoveEntityPdu,
    RemoveEntityRPdu,
)
from ....protocol.pdus.common import Addressed
from ....systems.exercise.management.control import build_request, build_start_pdu, build_stop_pdu
from ....systems.exercise.management.datums import DATUMS, INTEGER_CODEC
from ..command_wrapper import wrap_command
from ..management_request import run_request
from ..messages import UsageError
from ..options import NodeOptions, make_flag, make_option
from ..session import open_node

_RECIPIENT_HELP = "SITE:APPLICATION for a node, or SITE:APPLICATION:ENTITY; any part may be *."
RecipientArgument = Annotated[
    str, Argument(metavar="[WHO]", help=f"{_RECIPIENT_HELP} Default: everyone.", show_default=False)
]
_WILDCARD = "65535"


@dataclass
class RequestOptions:
    """The options of a request that expects replies."""

    reliable: Annotated[bool, make_flag("--reliable", "Use the reliable form, and try up to four times.")] = False
    wait: Annotated[float, make_option("SECONDS", "The timeout for replies to each attempt. Default: 2.")] = (
        DEFAULT_RETRY_INTERVAL_S
    )


@wrap_command()
def start_entities(options: NodeOptions, request_options: RequestOptions, recipient: RecipientArgument = "*") -> None:
    """Start or resume entities."""
    pdu = build_start_pdu(_parse_recipient(recipient), is_reliable=request_options.reliable)
    _send_request(options, request_options, pdu)


@wrap_command()
def stop_entities(options: NodeOptions, request_options: RequestOptions, recipient: RecipientArgument = "*") -> None:
    """Freeze entities."""
    pdu = build_stop_pdu(_parse_recipient(recipient), is_reliable=request_options.reliable)
    _send_request(options, request_options, pdu)


@wrap_command()
def remove_entity(
    options: NodeOptions,
    request_options: RequestOptions,
    recipient: Annotated[str, Argument(metavar="WHO", help="SITE:APPLICATION:ENTITY")],
) -> None:
    """Remove an entity. Its node must have been given --manager, with this command's --id."""
    if recipient.count(":") != 2:
        raise UsageError(f"name an entity, such as 1:2:3, or all of a node's with 1:2:*, not {recipient!r}")
    pdu_type = RemoveEntityRPdu if request_options.reliable else RemoveEntityPdu
    _send_request(options, request_options, pdu_type(receiving_id=_parse_recipient(recipient)))


@wrap_command()
def query_data(
    options: NodeOptions,
    request_options: RequestOptions,
    recipient: RecipientArgument = "*",
    datum: Annotated[
        list[str] | None, make_option("NAME|ID", "The datum to query; repeatable. Default: all supported ones.")
    ] = None,
) -> None:
    """Ask nodes how they are, or an entity for its state."""
    datum_ids = [_parse_datum_id(name) for name in datum] if datum else list(DATUMS)
    # A datum that is not in DATUMS may be fixed or variable at the recipient, so it is requested as both.
    fixed_ids = [id for id in datum_ids if id not in DATUMS or DATUMS[id].codec is INTEGER_CODEC]
    variable_ids = [id for id in datum_ids if id not in DATUMS or DATUMS[id].codec is not INTEGER_CODEC]
    pdu_type = DataQueryRPdu if request_options.reliable else DataQueryPdu
    pdu = pdu_type(receiving_id=_parse_recipient(recipient), fixed_datum_ids=fixed_ids, variable_datum_ids=variable_ids)
    _send_request(options, request_options, pdu)


@wrap_command()
def send_comment(
    options: NodeOptions, text: Annotated[str, Argument(metavar="TEXT")], recipient: RecipientArgument = "*"
) -> None:
    """Send a line of text. A comment gets no answer."""
    pdu = CommentPdu.of(text, _parse_recipient(recipient))
    with open_node(options, transmits=True) as node:
        node.send(pdu)
        node.run(0)


def _send_request(options: NodeOptions, request_options: RequestOptions, pdu: Addressed) -> None:
    if not 0 < request_options.wait <= 3600:
        raise UsageError(f"--wait must be above 0 and at most 3600 seconds, not {request_options.wait}")
    if options.load_settings().dis_version < pdu.since:
        raise UsageError("--reliable needs --dis-version 6 or 7")
    with open_node(options, transmits=True) as node:
        run_request(node, build_request(pdu, request_options.wait), options.duration)


def _parse_datum_id(text: str) -> int:
    ids_by_name = {datum.name: id for id, datum in DATUMS.items()}
    if text.lower() in ids_by_name:
        return ids_by_name[text.lower()]
    if text.isdecimal() and int(text) < 2**32:
        return int(text)
    raise UsageError(f"--datum must be a SISO datum id, or one of {', '.join(ids_by_name)}, not {text!r}")


def _parse_recipient(text: str) -> EntityId:
    """Parse "*", SITE:APPLICATION or SITE:APPLICATION:ENTITY. A part that is "*", "all" or omitted is a wildcard."""
    parts = [part.strip() for part in text.split(":")]
    parts = [_WILDCARD if part.lower() in ("*", "all") else part for part in parts]
    if parts == [_WILDCARD]:
        parts = [_WILDCARD] * 3
    elif len(parts) == 2:
        parts.append(_WILDCARD)
    if len(parts) != 3 or not all(part.isascii() and part.isdecimal() and int(part) <= 0xFFFF for part in parts):
        raise UsageError(f"{text!r} is not a recipient; give {_RECIPIENT_HELP}")
    return EntityId(*map(int, parts))
