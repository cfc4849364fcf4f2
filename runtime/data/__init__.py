"""From the user's formula and table to packed shards of strata."""
