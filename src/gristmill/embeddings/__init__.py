"""Word counts and word vectors from a corpus."""
