"""Scopes, and the order that their queues require and enforce."""
