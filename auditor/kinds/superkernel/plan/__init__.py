"""The minimal sync plan."""
