"""The numbers of the PDU types that are requests, and of the response type of each."""

ACKNOWLEDGE = 15
ACTION_RESPONSE = 17
DATA = 20
RECORD = 63

RESPONSE_TYPE_BY_REQUEST = {
    **dict.fromkeys((11, 12, 13, 14, 35, 51, 52, 53, 54), ACKNOWLEDGE),  # Create, Remove, Start, Stop, Transfer
    **dict.fromkeys((16, 56), ACTION_RESPONSE),
    **dict.fromkeys((18, 19, 58, 59), DATA),  # Data Query and Set Data
    **dict.fromkeys((64, 65), RECORD),
}
"""The response type of each request whose response repeats its request id."""

CANONICAL_RESPONSE_TYPES = {
    15: ACKNOWLEDGE,
    55: ACKNOWLEDGE,
    17: ACTION_RESPONSE,
    57: ACTION_RESPONSE,
    20: DATA,
    60: DATA,
    63: RECORD,
}
"""Maps the plain and reliable (-R) forms of a response to one type, because senders use them interchangeably."""

REQUEST_TYPES = (
    *RESPONSE_TYPE_BY_REQUEST,
    5,  # Service Request
    36,  # IsPartOf
    38,  # Minefield Query
    70,  # IO Action
)
