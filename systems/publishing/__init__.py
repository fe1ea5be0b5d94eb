"""EntityState's work on local entities: packing their PDUs, and the thresholds of their parts."""
