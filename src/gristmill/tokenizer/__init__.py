"""Text to token ids, exactly as Hugging Face `tokenizers` gives them."""

from gristmill.tokenizer.inputs import Inputs
from gristmill.tokenizer.ragged import RaggedIds
from gristmill.tokenizer.tokenizer import Tokenizer

__all__ = ["Inputs", "RaggedIds", "Tokenizer"]
