"""The parts of the gateways that are not systems: an example Janus client, and the readers of track input."""
