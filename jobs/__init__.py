"""The commands, one to a file. They call `auditor.api` and nothing below it, and install as `auditor.jobs`."""
