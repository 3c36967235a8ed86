"""On PYTHONPATH, this gives every process of a benchmark the `generated://` file system."""

import fsspec

fsspec.register_implementation("generated", "generated_fs.GeneratedFileSystem")
