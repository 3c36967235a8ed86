"""The store: its schemas, writing a run, and reading runs. `docs/store.md` describes the format."""
