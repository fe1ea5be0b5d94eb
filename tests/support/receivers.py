"""The messages of ADS-B, AIS and GPS receivers, built from their specifications without the product's libraries."""

from datetime import UTC, datetime
from functools import reduce
from operator import xor

KNOTS_PER_MPS = 3600 / 1852


def add_checksum(sentence):
    """Append the checksum to `sentence`, whose first character is not part of it."""
    return f"{sentence}*{reduce(xor, sentence[1:].encode()):02X}"


def build_basestation(message_type, address="ABC123", time_s=None, **values):
    stamp = "," if time_s is None else f"{datetime.fromtimestamp(time_s, UTC):%Y/%m/%d,%H:%M:%S.%f}"[:-3]
    names = ("callsign", "altitude", "speed", "course", "lat", "lon", "climb", "squawk", "alert", "emergency", "spi")
    fields = [str(values.pop(name, "")) for name in (*names, "on_ground")]
    assert not values
    return f"MSG,{message_type},1,1,{address},1,{stamp},{stamp},{','.join(fields)}"


def _format_position(lat_deg, lon_deg):
    lat = f"{int(abs(lat_deg)):02}{abs(lat_deg) % 1 * 60:09.6f},{'N' if lat_deg >= 0 else 'S'}"
    return f"{lat},{int(abs(lon_deg)):03}{abs(lon_deg) % 1 * 60:09.6f},{'E' if lon_deg >= 0 else 'W'}"


def build_gga(time_s, lat_deg, lon_deg, alt_m=300.0, quality=1):
    time_of_day = f"{datetime.fromtimestamp(time_s, UTC):%H%M%S.%f}"[:-3]
    position = _format_position(lat_deg, lon_deg)
    return add_checksum(f"$GPGGA,{time_of_day},{position},{quality},08,1.0,{alt_m},M,47.0,M,,")


def build_rmc(time_s, lat_deg, lon_deg, speed_kn=0.0, course_deg=0.0, status="A"):
    moment = datetime.fromtimestamp(time_s, UTC)
    time_of_day = f"{moment:%H%M%S.%f}"[:-3]
    position = _format_position(lat_deg, lon_deg)
    return add_checksum(f"$GNRMC,{time_of_day},{status},{position},{speed_kn},{course_deg},{moment:%d%m%y},,,A")


def build_ais(*fields, sequence_id=1):
    """Return the sentences of a message whose `fields` are pairs of a bit count and an integer or a text."""
    bits = ""
    for bit_count, value in fields:
        if isinstance(value, str):
            bits += "".join(f"{ord(character) % 64:06b}" for character in value.ljust(bit_count // 6, "@"))
        else:
            bits += f"{value % (1 << bit_count):0{bit_count}b}"
    fill_count = -len(bits) % 6
    bits += "0" * fill_count
    codes = [int(bits[index : index + 6], 2) for index in range(0, len(bits), 6)]
    payload = "".join(chr(code + (48 if code < 40 else 56)) for code in codes)
    if len(payload) <= 60:
        return [add_checksum(f"!AIVDM,1,1,,A,{payload},{fill_count}")]
    return [
        add_checksum(f"!AIVDM,2,1,{sequence_id},A,{payload[:60]},0"),
        add_checksum(f"!AIVDM,2,2,{sequence_id},A,{payload[60:]},{fill_count}"),
    ]


def pack_ais_position(lat_deg, lon_deg):
    return (28, round(lon_deg * 600_000)), (27, round(lat_deg * 600_000))


def build_ais_position(mmsi, lat_deg, lon_deg, speed_kn=0.0, course_deg=0.0, second=60):
    """Return a message of type 1."""
    start = ((6, 1), (2, 0), (30, mmsi), (4, 0), (8, -128), (10, round(speed_kn * 10)), (1, 0))
    end = ((12, round(course_deg * 10)), (9, 511), (6, second), (25, 0))
    return build_ais(*start, *pack_ais_position(lat_deg, lon_deg), *end)[0]


def build_ais_static(mmsi, name, ship_type, sequence_id=1):
    """Return the two sentences of a message of type 5."""
    fields = ((6, 5), (2, 0), (30, mmsi), (32, 0), (42, "CALL"), (120, name), (8, ship_type), (184, 0))
    return build_ais(*fields, sequence_id=sequence_id)
