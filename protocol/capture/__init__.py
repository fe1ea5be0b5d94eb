"""Capture files: pcap and pcapng, down through the link, IP and UDP layers to DIS datagrams."""

from .containers import CaptureError
from .reader import read_batches, read_datagrams, read_entity_states, read_pdus
from .timeline import Timeline

__all__ = [
    "CaptureError",
    "Timeline",
    "read_batches",
    "read_datagrams",
    "read_entity_states",
    "read_pdus",
]
