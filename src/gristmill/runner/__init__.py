"""Runs steps over splits: scheduling, reuse, fingerprints and failures. It knows no format and no tokenizer."""
