"""Measures live track feeds: a receiver sends 20,000 lines a second, and the node's CPU time gives its capacity."""

import json
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from forces import create_node
from report import run_rows

from disworld.node.gateways.tracks.decoding import FormatOptions
from disworld.node.gateways.tracks.network_feed import NetworkFeed
from disworld.node.gateways.tracks.network_lines import FeedUrl
from disworld.systems.exercise import Emissions
from disworld.systems.gateways.interpolation import Modeler
from disworld.systems.gateways.tracks import LiveTracks, TrackEntityMap
from disworld.systems.terrain import terrain_of

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import receivers
from support.ports import allocate_port

LINES_PER_SECOND = 20_000
DURATION_S = 4
TRACK_COUNT = 5000
LINES_PER_SEND = 10
AGE_S = 60  # of the first timestamp, so that none is in the future
DEGREES_PER_KNOT_SECOND = 1 / 60 / 3600


def get_track_position(index, speed_kn):
    """Return the track number, latitude and longitude of line `index`. Each track moves north."""
    number = index % TRACK_COUNT
    lat_deg = 50 + number // 100 / 10 + speed_kn * DEGREES_PER_KNOT_SECOND * index / LINES_PER_SECOND
    return number + 1, round(lat_deg, 6), number % 100 / 10


def build_basestation_line(index, start_s):
    """Every line has a position, a velocity and a squawk, which is the most that a receiver sends."""
    number, lat_deg, lon_deg = get_track_position(index, 400)
    values = {"altitude": 30_000, "speed": 400, "course": 0, "lat": lat_deg, "lon": lon_deg, "squawk": "1000"}
    return receivers.build_basestation(3, f"{number:06X}", start_s + index / LINES_PER_SECOND, **values)


def build_ais_line(index, start_s):
    return receivers.build_ais_position(*get_track_position(index, 20), 20)


def build_nmea_line(index, start_s):
    elapsed_s = index // 2 / 1000
    build_sentence = receivers.build_rmc if index % 2 else receivers.build_gga
    return build_sentence(start_s + elapsed_s, 50 + 20 * DEGREES_PER_KNOT_SECOND * elapsed_s, 8, 20)


def build_json_line(index, start_s):
    number, lat_deg, lon_deg = get_track_position(index, 20)
    return json.dumps({"time": start_s + index / LINES_PER_SECOND, "id": number, "lat": lat_deg, "lon": lon_deg})


def send_chunks(connection, chunks, cpu_times_s):
    """Send `chunks` at `LINES_PER_SECOND`, and append this thread's CPU time to `cpu_times_s`."""
    start_s = time.monotonic()
    for index, chunk in enumerate(chunks):
        delay_s = start_s + index * LINES_PER_SEND / LINES_PER_SECOND - time.monotonic()
        if delay_s > 0.002:
            time.sleep(delay_s)
        connection.sendall(chunk)
    cpu_times_s.append(time.thread_time())


def open_feed(stack, scheme):
    """Return a feed, and the receiver's socket that is connected to it."""
    url = FeedUrl(scheme, "127.0.0.1", allocate_port())
    server = stack.enter_context(socket.create_server((url.host, url.port)))
    feed = stack.enter_context(closing(NetworkFeed(url, FormatOptions())))
    if scheme == "tcp":
        return feed, stack.enter_context(server.accept()[0])
    connection = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    connection.connect((url.host, url.port))
    return feed, connection


def measure_feed(name, scheme, build_line, report):
    start_s = round(time.time()) - AGE_S
    lines = [f"{build_line(index, start_s)}\r\n" for index in range(LINES_PER_SECOND * DURATION_S)]
    lines.append("junk\r\n")  # its rejection shows that all the lines have been decoded
    chunks = ["".join(lines[index : index + LINES_PER_SEND]).encode() for index in range(0, len(lines), LINES_PER_SEND)]
    with ExitStack() as stack:
        node = stack.enter_context(create_node(60))
        feed, connection = open_feed(stack, scheme)
        entity_map = TrackEntityMap(Modeler(terrain_of(node.settings)), None, "neutral")
        stack.callback(feed.close)  # before the receiver closes, which the feed would log
        for system in (LiveTracks(feed, entity_map, 120), entity_map.modeler, Emissions()):
            node.add(system, critical=True)
        connection.sendall(chunks[0])
        node.run(0.5)

        sender_cpu_times_s = []
        sender = threading.Thread(target=send_chunks, args=(connection, chunks[1:], sender_cpu_times_s))
        cpu_start_s = time.process_time()
        wall_start_s = time.monotonic()
        sender.start()
        while "bad_row" not in node.stats()["rejected"] and time.monotonic() < wall_start_s + 5 * DURATION_S:
            node.run(0.1)
        delay_s = time.monotonic() - wall_start_s - DURATION_S
        sender.join()
        cpu_s = time.process_time() - cpu_start_s - sender_cpu_times_s[0]
        rejected = node.stats()["rejected"]
        line_count = len(lines) - LINES_PER_SEND * rejected.pop("feed_overrun", 0)
        assert sum(rejected.values()) <= 1 and len(node.world) in (1, TRACK_COUNT)
    label = f"{name} over {scheme.upper()}"
    report.check_at_least(f"{label}: lines for each second of CPU", line_count / cpu_s, LINES_PER_SECOND)
    report.print_value(f"{label}: lines lost", 100 * (1 - line_count / len(lines)), "%")
    report.print_value(f"{label}: delay of the last line", delay_s, "s")


if __name__ == "__main__":
    run_rows(
        {
            "basestation": partial(measure_feed, "BaseStation", "tcp", build_basestation_line),
            "ais": partial(measure_feed, "AIS", "tcp", build_ais_line),
            "ais-udp": partial(measure_feed, "AIS", "udp", build_ais_line),
            "nmea": partial(measure_feed, "NMEA", "tcp", build_nmea_line),
            "json": partial(measure_feed, "JSON Lines", "tcp", build_json_line),
        }
    )
