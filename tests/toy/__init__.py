"""A kind of trace in one folder, written from `docs/architecture.md`: a list of jobs, each with whom it waits for."""
