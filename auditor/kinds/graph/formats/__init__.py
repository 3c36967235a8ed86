"""The names and keys of pass files."""
