"""Text to words, and words to ids by a vocabulary that is learnt from the corpus."""

from gristmill.tokenizer.words.counts import WordCounts
from gristmill.tokenizer.words.tokenizer import Words

__all__ = ["WordCounts", "Words"]
