"""Hosts of our own, in network namespaces, for tests of what crosses a network."""

import itertools
import os
import subprocess
from contextlib import ExitStack, contextmanager

from .prerequisites import require_program, skip_or_fail

NETNS_EXEC = ["ip", "netns", "exec"]
_host_counter = itertools.count()


class NamespaceHost:
    def __init__(self, name):
        self.name = name
        self.prefix = [*NETNS_EXEC, name]

    def run_ip(self, arguments):
        subprocess.run(["ip", "-n", self.name, *arguments.split()], check=True)

    def add_link(self, address, other, other_address, device="lan"):
        """Connect this host to `other` by a veth pair. Addresses are in a /24."""
        self.run_ip(f"link add {device} type veth peer name {device} netns {other.name}")
        for host, host_address in ((self, address), (other, other_address)):
            host.run_ip(f"address add {host_address}/24 broadcast + dev {device}")
            host.run_ip(f"link set {device} up")


@contextmanager
def create_hosts(count):
    """Yield `count` hosts that have only a loopback interface."""
    require_program("ip")
    with ExitStack() as cleanup:
        hosts = []
        for _ in range(count):
            host = NamespaceHost(f"disworld-{os.getpid()}-{next(_host_counter)}")
            if subprocess.run(["ip", "netns", "add", host.name], capture_output=True).returncode:
                skip_or_fail("needs the right to make network namespaces")
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", host.name], check=True)
            host.run_ip("link set lo up")
            hosts.append(host)
        yield hosts
