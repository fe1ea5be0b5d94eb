"""The standard's PDU types and their records, with one module for each protocol family."""
