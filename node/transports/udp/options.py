"""Socket options that a node can run without."""

import logging
import socket

log = logging.getLogger("disworld")


def set_optional_option(target: socket.socket, level: int, option: int, value: int | bytes) -> bool:
    """Set a socket option, and return whether the system accepted it. Emulators and sandboxes implement only some."""
    try:
        target.setsockopt(level, option, value)
    except OSError as error:
        log.debug("socket option %d at level %d is not available: %s", option, level, error)
        return False
    return True
