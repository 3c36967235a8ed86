"""Cutting a runtime dump down to one finding."""
