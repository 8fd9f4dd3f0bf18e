"""One model a file. Each has `prepare(spec, tokenizer) -> Model` and `loop`, the kernel that runs it."""

# By the model's type in tokenizer.json, the module.
MODELS = {"WordPiece": "wordpiece", "BPE": "bpe", "Unigram": "unigram"}
