"""The fast path between JSON Lines and the commonest PDU, Entity State.

It builds no PDU objects, and its results equal those of `to_json` and of `from_json` with `encode`. The caller passes
every other PDU or line to those, which also produce the error messages.
"""
