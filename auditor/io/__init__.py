"""Storage, listings, archives and JSON. This package knows no kind of trace."""
