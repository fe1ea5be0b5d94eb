"""DIS over UDP and IPv4: unicast, broadcast and multicast, on ports that other programs can share."""
