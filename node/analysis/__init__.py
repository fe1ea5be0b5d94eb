"""The analysis of traffic that the report and the window share: lifetimes, shots, kills, forces and events.

It reads no file and no clock. `ReportAccumulator` takes the PDUs, and `HistoryBuilder` converts its records to an
event log.
"""
