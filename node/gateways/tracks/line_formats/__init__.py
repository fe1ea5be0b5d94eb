"""The line formats of radio receivers: BaseStation, AIS and NMEA 0183, which one source may mix.

Checksums are verified. Other message types, `#` comments and a file's truncated first line are ignored.
"""

from .decoder import AIS, BASESTATION, NMEA

__all__ = ["AIS", "BASESTATION", "NMEA"]
