"""Answers about one finding, one or two tasks, or a slice of a tensor."""
