"""Finding traces: in folders, in buckets and in archives."""
