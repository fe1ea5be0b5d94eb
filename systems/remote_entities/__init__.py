"""The Receiver's handling of Entity State PDUs: unpacking, ordering, sender clocks, joining and timeouts."""
