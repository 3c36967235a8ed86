"""On PYTHONPATH, this gives every process of a test the `faulty://` file system."""

import os

import fsspec

if "FAULT" in os.environ:
    import faulty_fs  # noqa: F401

fsspec.register_implementation("faulty", "faulty_fs.FaultyFileSystem")
