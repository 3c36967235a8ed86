"""Runtime dumps: the plan that PyPTO's control flow builds for a kernel launch."""
