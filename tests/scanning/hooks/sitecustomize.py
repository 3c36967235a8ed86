"""On PYTHONPATH, this gives every process of a test the `faulty://` file system."""

import fsspec

fsspec.register_implementation("faulty", "faulty_fs.FaultyFileSystem")
