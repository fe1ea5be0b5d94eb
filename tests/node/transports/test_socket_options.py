"""A node runs where the system refuses socket options that it can do without."""

import errno
import socket
import sys
import time

import pytest

from disworld.components import Settings
from disworld.node import Node
from disworld.node.transports.udp import sockets
from disworld.node.transports.udp.addresses import UdpRoutes
from support.ports import allocate_port
from support.waiting import run_until

TIMESTAMP_OPTION = (socket.SOL_SOCKET, 35)
PACKET_INFO_OPTION = (socket.IPPROTO_IP, 8)


def patch_refused_options(monkeypatch, is_refused):
    def set_option(target, level, option, value):
        if is_refused((level, option)):
            raise OSError(errno.ENOPROTOOPT, "Protocol not available")
        super(socket.socket, target).setsockopt(level, option, value)

    monkeypatch.setattr(socket.socket, "setsockopt", set_option)


def transfer_state():
    """Send an entity between two nodes, and return the first datagram and its metadata as a tap sees them."""
    batches = []
    with Node(listen=allocate_port()) as listener:
        listener.transport.add_tap(lambda datagrams, is_sent: batches.append(datagrams))
        with Node(to=f"127.0.0.1:{listener.transport.port}") as sender:
            sender.spawn()
            run_until(lambda: len(listener.world), sender, listener)
    return next(batches[0].iter_datagrams()), batches[0].metadata[0]


def test_unicast_works_with_every_option_refused(monkeypatch):
    patch_refused_options(monkeypatch, lambda option: True)
    datagram, metadata = transfer_state()
    assert (datagram.source[0], metadata["utc"]) == ("127.0.0.1", 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs the control messages of Linux")
@pytest.mark.parametrize("refused", [None, TIMESTAMP_OPTION, PACKET_INFO_OPTION])
def test_each_control_message_works_without_the_other(monkeypatch, refused):
    patch_refused_options(monkeypatch, lambda option: option == refused)
    start = time.time()
    datagram, metadata = transfer_state()
    assert datagram.destination[0] == ("0.0.0.0" if refused == PACKET_INFO_OPTION else "127.0.0.1")
    assert (start <= metadata["utc"] <= time.time()) == (refused != TIMESTAMP_OPTION)


def test_multicast_is_not_sent_without_its_ttl(monkeypatch):
    patch_refused_options(monkeypatch, lambda option: option == (socket.IPPROTO_IP, socket.IP_MULTICAST_TTL))
    routes = UdpRoutes.from_settings(Settings(to="239.1.2.3"))
    with pytest.raises(OSError, match=r"cannot set the multicast TTL and interface for 239\.1\.2\.3"):
        sockets.open_send_socket(routes, 0)
