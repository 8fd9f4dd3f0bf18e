"""One format a file. `sources.choosing` has the table of them."""
