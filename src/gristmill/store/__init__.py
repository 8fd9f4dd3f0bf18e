"""A dataset on disk: its shards, its manifest and the folder that holds them."""
