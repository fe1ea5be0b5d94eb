"""Dissects datagrams with tshark. They are passed as a capture file, so nothing is sent."""

import struct
import subprocess
from typing import NamedTuple
from xml.etree import ElementTree

from .prerequisites import require_program

_LINKTYPE_RAW = 101
_DIS_PORT = 3000
_LOOPBACK = bytes([127, 0, 0, 1])


class Dissection(NamedTuple):
    fields: list[tuple[str, str]]
    """The name and shown value of each DIS field, in order."""
    is_malformed: bool

    def get_values(self, name):
        return [value for field, value in self.fields if field == name]


def _build_pcap(datagrams):
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 0xFFFF, _LINKTYPE_RAW)]
    for payload in datagrams:
        udp = struct.pack(">4H", _DIS_PORT, _DIS_PORT, 8 + len(payload), 0) + payload
        ip = struct.pack(">BBHIBBH4s4s", 0x45, 0, 20 + len(udp), 0, 64, 17, 0, _LOOPBACK, _LOOPBACK) + udp
        parts.append(struct.pack("<4I", 0, 0, len(ip), len(ip)) + ip)
    return b"".join(parts)


def run_dissector(datagrams):
    """Return a Dissection for each datagram. tshark reads only the first PDU of each."""
    command = [require_program("tshark"), "-n", "-r", "-", "-d", f"udp.port=={_DIS_PORT},dis", "-T", "pdml"]
    pdml = subprocess.run(command, input=_build_pcap(datagrams), capture_output=True, check=True).stdout
    dissections = []
    for packet in ElementTree.fromstring(pdml).iter("packet"):
        fields = [(field.get("name"), field.get("show")) for field in packet.iter("field")]
        malformed = any(layer.get("name") == "_ws.malformed" for layer in packet.iter("proto"))
        dissections.append(Dissection([field for field in fields if field[0].startswith("dis.")], malformed))
    return dissections
