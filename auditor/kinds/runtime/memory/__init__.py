"""Which bytes the tasks touch, and where they meet."""
