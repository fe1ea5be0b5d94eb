"""Distinguishes DIS from other UDP traffic on any port, keeping malformed PDUs that are sent among valid ones."""

import numpy as np

from ..arrays import Array
from ..bulk.datagrams import Datagrams, gather
from ..bulk.splitting import HEADER_DTYPE, has_supported_version

DEFAULT_DIS_PORT = 3000
_PORT_COUNT = 1 << 16
_MIN_DIS_FRACTION = 0.1  # one random datagram in 5,000 looks like DIS
MAX_PDU_TYPE = 72
MAX_FAMILY = 13


class DisDetector:
    """A datagram is DIS if its length field is consistent, or if it goes to port 3000 or a port with enough DIS."""

    def __init__(self) -> None:
        self._datagram_counts = np.zeros(_PORT_COUNT, np.int64)
        self._likely_dis_counts = np.zeros(_PORT_COUNT, np.int64)

    def detect_dis(self, datagrams: Datagrams) -> Array:
        """Return a mask of the `datagrams` that are DIS, and add them to the statistics of their ports."""
        header = datagrams.read_records(HEADER_DTYPE)
        sizes = datagrams.lengths
        version = header["version"]
        pdu_type = header["pdu_type"]
        family = header["family"]
        length = header["length"].astype(np.intp)
        has_header = (sizes >= HEADER_DTYPE.itemsize) & has_supported_version(header) & (pdu_type > 0)
        is_bundle = (length >= HEADER_DTYPE.itemsize) & (length + HEADER_DTYPE.itemsize <= sizes)
        is_bundle &= gather(datagrams.data, datagrams.starts + length * is_bundle, "u1") == version
        is_certain = has_header & ((length == sizes) | is_bundle)
        is_likely = is_certain | (has_header & (pdu_type <= MAX_PDU_TYPE) & (family > 0) & (family <= MAX_FAMILY))

        ports = datagrams.get_metadata()["destination"]["port"].astype(np.intp)
        np.add.at(self._datagram_counts, ports, 1)
        np.add.at(self._likely_dis_counts, ports[is_likely], 1)
        is_dis_port = self._likely_dis_counts[ports] >= _MIN_DIS_FRACTION * self._datagram_counts[ports]
        is_dis: Array = is_certain | (ports == DEFAULT_DIS_PORT) | is_dis_port
        return is_dis
