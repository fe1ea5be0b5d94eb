"""The `opendis` peers: a receiver and a sender as they are usually written in Python.

The receiver has an esper object for each entity. It does less than the node does: no convergence, no checks, and
orientation by Euler rates.
"""

import math
import socket
from io import BytesIO

import esper
from opendis.DataOutputStream import DataOutputStream
from opendis.dis7 import EntityStatePdu
from opendis.PduFactory import createPdu
from opendis.RangeCoordinates import GPS


class Track:
    __slots__ = ("angles", "arrival_time", "last_state", "location")


class BaselineReceiver:
    def __init__(self, port):
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self.socket.bind(("127.0.0.1", port))
        self.socket.setblocking(False)
        self.datagram_count = 0
        self.tracks = {}
        esper.clear_database()

    def step(self, now):
        try:
            while True:
                self.receive(createPdu(self.socket.recv(8192)), now)
                self.datagram_count += 1
        except BlockingIOError:
            pass
        for entity, track in esper.get_component(Track):
            t = now - track.arrival_time
            if t > 12:
                esper.delete_entity(entity)
            x, y, z, vx, vy, vz, ax, ay, az, psi, theta, phi, p, q, r = track.last_state
            half = 0.5 * t * t
            track.location = (x + vx * t + ax * half, y + vy * t + ay * half, z + vz * t + az * half)
            track.angles = (psi + r * t, theta + q * t, phi + p * t)

    def receive(self, pdu, now):
        key = tuple(vars(pdu.entityID).values())
        if (track := self.tracks.get(key)) is None:
            track = self.tracks[key] = Track()
            esper.create_entity(track)
        at = pdu.entityLocation
        v = pdu.entityLinearVelocity
        angles = pdu.entityOrientation
        dr = pdu.deadReckoningParameters
        a = dr.entityLinearAcceleration
        w = dr.entityAngularVelocity
        track.last_state = (
            at.x,
            at.y,
            at.z,
            v.x,
            v.y,
            v.z,
            a.x,
            a.y,
            a.z,
            angles.psi,
            angles.theta,
            angles.phi,
            w.x,
            w.y,
            w.z,
        )
        track.arrival_time = now


class BaselineSender:
    def __init__(self):
        self.converter = GPS()
        self.pdu = EntityStatePdu()
        self.pdu.entityAppearance = 0
        self.pdu.capabilities = 0
        self.pdu.pduStatus = 0

    def serialize_pose(self, lat_deg, lon_deg, alt_m, heading_deg, pitch_deg, roll_deg):
        """Convert a geodetic pose to DIS coordinates, and return the bytes of an Entity State PDU that has it."""
        location = self.pdu.entityLocation
        angles = self.pdu.entityOrientation
        location.x, location.y, location.z, angles.psi, angles.theta, angles.phi = self.converter.llarpy2ecef(
            math.radians(lat_deg),
            math.radians(lon_deg),
            alt_m,
            math.radians(roll_deg),
            math.radians(pitch_deg),
            math.radians(heading_deg),
        )
        stream = BytesIO()
        self.pdu.serialize(DataOutputStream(stream))
        return stream.getvalue()
