"""The files of a runtime dump, and how their bytes become columns."""
