"""The types of finding that `check` reports, each with its title and advice."""

from enum import Enum, unique

from ...systems.remote_entities.deactivation import DEACTIVATION_ADVICE


@unique
class FindingType(Enum):
    """A type of finding. Its name in lower case is the finding's code, and its value is (title, advice)."""

    MALFORMED = (
        "malformed PDU",
        "Send the layout of the version in the header, with counts that agree with the records that follow.",
    )
    WRONG_LENGTH = (
        "wrong length field",
        "Set the header's length to the PDU's size in bytes, header and variable records included.",
    )
    ZERO_LENGTH = (
        "length field of 0",
        "Set the header's length to the PDU's size in bytes; some libraries leave that to the caller.",
    )
    DATA_LENGTH_IN_BYTES = (
        "data length in bytes, not bits",
        "Set a Signal's data length to the number of bits in its data; other receivers play only an eighth of it.",
    )
    DATUM_LENGTH_WITH_HEADER = (
        "datum length includes the datum's header",
        "Set a variable datum's length to the number of bits in its value, without the id and length fields.",
    )
    DUPLICATE_ID = (
        "one id from two senders",
        "Give each application its own site and application number, and send only the entities that it owns.",
    )
    SENDER_CHANGED = (
        "entity taken over with no transfer",
        "Give each application its own site and application number, or hand over by Transfer Ownership.",
    )
    TRAILING_BYTES = (
        "bytes after the last PDU",
        "Send as many bytes as the PDU has, not the whole buffer.",
    )
    SNAPPED = (
        "datagram cut off by the capture",
        "The sender is not at fault: capture again with a snap length of 0.",
    )
    REPEATED = (
        "same state received twice",
        "Send on one interface and to one address, and look for a relay or bridge that echoes.",
    )
    MISSED_HEARTBEAT = (
        "missed heartbeat",
        "Send each entity at least once a heartbeat, or look for packet loss; if the exercise has agreed on a longer "
        "one, give it with --heartbeat.",
    )
    VANISHED = (
        "entity fell silent",
        "Keep up its heartbeat, and when it leaves send a last Entity State with the deactivated bit (23).",
    )
    ALWAYS_DEACTIVATED = ("entities keep sending as deactivated", DEACTIVATION_ADVICE)
    CLOCK_STALLED = (
        "clock stands still",
        "Stamp each PDU with the time past the hour at which its state held, in units of 3600/2^31 s above bit 0.",
    )
    CLOCK_JUMPED = (
        "clock jumps",
        "Take timestamps from a clock that is not set or paused during the exercise, and that wraps at the hour.",
    )
    CLOCK_RATE = (
        "clock runs fast or slow",
        "Stamp in real time, in units of 3600/2^31 s, shifted left by one bit.",
    )
    OUT_OF_ORDER = (
        "states out of order",
        "Send an entity's states from one thread and by one route; receivers drop the older one.",
    )
    POSITION_JUMP = (
        "jump beyond the dead-reckoning threshold",
        "Run the receivers' dead reckoning on what was last sent, and send as soon as the truth is a threshold away; "
        "if the exercise has agreed on a larger one, give it with --position-threshold.",
    )
    TOO_MANY_PDUS = (
        "far more PDUs than the motion needs",
        "Send only when a dead-reckoning threshold is passed, something else changes, or the heartbeat is due.",
    )
    VELOCITY_MISMATCH = (
        "velocity disagrees with movement",
        "Send metres a second in earth-centred axes (in body axes under algorithms 6 to 9), not north, east and down.",
    )
    WRONG_BYTE_ORDER = (
        "location is little-endian",
        "Send every number big-endian (network byte order), floating-point numbers included.",
    )
    DEGREES_AS_METRES = (
        "degrees sent as metres",
        "Convert latitude, longitude and height to earth-centred (ECEF) x, y and z in metres.",
    )
    INSIDE_EARTH = (
        "location deep inside the earth",
        "Convert local or map coordinates to earth-centred (ECEF) x, y and z in metres.",
    )
    SHIPS_ON_ELLIPSOID = (
        "ships float on the ellipsoid",
        "If the exercise takes the ellipsoid for sea level, give --terrain-offset 0 to every disworld command; "
        "otherwise add the geoid's height to heights above sea level before converting them to ECEF.",
    )
    DEGREES_AS_RADIANS = (
        "degrees sent as radians",
        "Send psi, theta and phi in radians from the earth-centred axes, and their rates in radians a second.",
    )
    NOT_A_NUMBER = (
        "location, velocity or angle is no usable number",
        "Look for a division by zero, a field that is never set, or the wrong byte order; receivers drop these.",
    )
    UNKNOWN_PDU_TYPE = (
        "unknown PDU type",
        "If it is a type of your own, declare it and load it with --plugin; other receivers will pass over it.",
    )
    UNKNOWN_ENTITY_TYPE = (
        "unknown entity type",
        "Choose a type from SISO-REF-010 (`disworld types NAME` finds them), or receivers will show a stand-in.",
    )
    FIRE_WITHOUT_DETONATION = (
        "Fire with no Detonation",
        "End every shot, a miss or a dud too, with a Detonation that has the Fire's event id.",
    )
    UNANSWERED_REQUEST = (
        "unanswered request",
        "Check the receiving id and the exercise, and that the receiver answers with the same request id.",
    )

    def __init__(self, title: str, advice: str) -> None:
        self.title = title
        self.advice = advice

    @property
    def severity(self) -> str:
        """The severity: "error" for a wrong encoding or a duplicate id, and otherwise "warning"."""
        errors = (
            FindingType.MALFORMED,
            FindingType.WRONG_LENGTH,
            FindingType.ZERO_LENGTH,
            FindingType.DATA_LENGTH_IN_BYTES,
            FindingType.DATUM_LENGTH_WITH_HEADER,
            FindingType.DUPLICATE_ID,
        )
        return "error" if self in errors else "warning"
