"""From sources to results: shards, the workers that audit them, and the rows that they give."""
