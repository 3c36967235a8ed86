"""Faults over time. A run's ledger is a log of dumps and sightings, and the state of each fault follows from that log.

Since the log is a set, a repeated scan, a late dump and two scans at once need no handling of their own.
`build.py` has the steps in their order.
"""
