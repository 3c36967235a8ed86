"""Finding traces in folders, buckets and archives."""
