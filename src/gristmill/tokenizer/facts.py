"""What we need to know of a tokenizer besides its model, asked of the reference library."""

from typing import NamedTuple

import tokenizers

from gristmill.tokenizer.definition import ROLES, Definition

# Many configs name no special tokens, and leave them to the model's class in `transformers`.
CONVENTIONS = {
    "unk_token": ("[UNK]", "<unk>", "<|endoftext|>"),
    "sep_token": ("[SEP]",),
    "pad_token": ("[PAD]", "<pad>"),
    "cls_token": ("[CLS]",),
    "mask_token": ("[MASK]", "<mask>"),
    "bos_token": ("<s>", "<|endoftext|>"),
    "eos_token": ("</s>", "<|endoftext|>"),
}
ROBERTA_CONVENTIONS = CONVENTIONS | {"sep_token": ("[SEP]", "</s>"), "cls_token": ("[CLS]", "<s>")}
MARK = 2**32 - 1


class Facts(NamedTuple):
    size: int  # One more than the highest id.
    special_tokens: dict[str, tuple[str, int]]  # By role, the token and its id.
    before: list[int]  # The special tokens around a single text.
    after: list[int]
    has_type_ids: bool  # Whether the second text of a pair is told apart by them.


def learn_facts(definition: Definition, tokenizer: tokenizers.Tokenizer) -> Facts:
    added = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    conventions = ROBERTA_CONVENTIONS if {"<s>", "</s>", "<mask>"} <= added else CONVENTIONS
    special_tokens = {}
    for role in ROLES:
        token = definition.named_token(role) or next((token for token in conventions[role] if token in added), None)
        if token is not None and (token_id := tokenizer.token_to_id(token)) is not None:
            special_tokens[role] = token, token_id
    before, after = _frame(tokenizer)
    size = max([*tokenizer.get_vocab().values(), *before, *after], default=0) + 1
    return Facts(
        size,
        special_tokens,
        before,
        after,
        any(tokenizer.post_process(_marked(), _marked()).type_ids[-1:]) and bool(after),
    )


def _frame(tokenizer: tokenizers.Tokenizer) -> tuple[list[int], list[int]]:
    """Run the post-processor, whichever it is, on a text of one marked token."""
    ids = tokenizer.post_process(_marked()).ids
    return ids[: ids.index(MARK)], ids[ids.index(MARK) + 1 :]


def _marked() -> tokenizers.Encoding:
    text = tokenizers.Encoding()
    text.pad(1, pad_id=MARK)
    return text
