"""One finding as a small archive that can be sent upstream."""
