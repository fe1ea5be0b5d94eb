"""An example client for the Janus gateway."""
