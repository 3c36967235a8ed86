"""From steps at fault to findings that a person can check."""
