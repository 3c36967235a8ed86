"""Runs a command with PyPTO's dump turned on, and sorts what it dumped by test."""
