"""Graphs, boxes and arrays. This package knows no dump format."""
