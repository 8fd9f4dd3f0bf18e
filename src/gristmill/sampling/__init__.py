"""Plans: examples drawn from many files, audited before any of them is read."""
