"""What we need to know of a tokenizer besides its model, asked of the reference library."""

from typing import NamedTuple

import tokenizers

from gristmill.tokenizer.definition import ROLES, Definition
from gristmill.tokenizer.template import IDS, Templates, learn_templates
from gristmill.tokenizer.windows import VALUE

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


class Facts(NamedTuple):
    size: int  # One more than the highest id.
    special_tokens: dict[str, tuple[str, int]]  # By role, the token and its id.
    templates: Templates


def learn_facts(definition: Definition, tokenizer: tokenizers.Tokenizer) -> Facts:
    added = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    conventions = ROBERTA_CONVENTIONS if {"<s>", "</s>", "<mask>"} <= added else CONVENTIONS
    special_tokens = {}
    for role in ROLES:
        token = definition.named_token(role) or next((token for token in conventions[role] if token in added), None)
        if token is not None and (token_id := tokenizer.token_to_id(token)) is not None:
            special_tokens[role] = token, token_id
    templates = learn_templates(tokenizer)
    framing = [
        int(token_id) for template in templates.values() if template for token_id in template.slots[IDS][:, VALUE]
    ]
    return Facts(max([0, *tokenizer.get_vocab().values(), *framing]) + 1, special_tokens, templates)
