"""Dumps, sequences and tasks, as the rules see them."""
