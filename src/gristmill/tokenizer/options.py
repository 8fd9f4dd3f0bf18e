"""The keywords of a call, with the meaning that `transformers` gives them."""

import difflib
import inspect
import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from gristmill.errors import GristmillError, check_choice, check_count
from gristmill.tokenizer.cutting import NO_LIMIT
from gristmill.tokenizer.template import IDS, MASK, OFFSETS, SPECIAL_MASK, TYPE_IDS
from gristmill.tokenizer.windows import LONGEST, LONGEST_FIRST, NO_WINDOWS, NOT_PADDED, STRATEGIES, Rule

LENGTH, SAMPLES = "length", "overflow_to_sample_mapping"
ENDS = ("right", "left")


class Settings(NamedTuple):
    """What a tokenizer brings to each call. The names are those of its attributes."""

    name_or_path: str
    model_max_length: int
    model_input_names: list[str]
    padding_side: str
    truncation_side: str
    pad_token_id: int | None


class Options(NamedTuple):
    framed: bool  # Whether special tokens are added.
    max_length: int | None  # None unless rows are truncated.
    strategy: int
    keeps_end: bool
    stride: int
    pad_to: int
    multiple: int
    pads_left: bool
    is_split: bool
    tensors: str | None
    outputs: tuple[str, ...]

    def rule(self, special: int, name: str) -> Rule:
        budget = NO_LIMIT if self.max_length is None else min(self.max_length - special, NO_LIMIT)
        if budget < 1:
            raise GristmillError(
                f"max_length={self.max_length} leaves no room for text, since {name} adds {special} special tokens "
                f"to each row. Use at least {special + 1}."
            )
        if self.stride >= budget:
            raise GristmillError(
                f"Windows with room for {budget} tokens of text cannot share {self.stride} of them. "
                f"Use an overlap (stride) below {budget}, or raise max_length."
            )
        return Rule(budget, self.strategy, int(self.keeps_end), self.stride, special, self.pad_to, self.multiple)


def options_of(settings: Settings, keywords: Mapping[str, Any]) -> Options:
    check_keywords(keywords, KEYWORDS)
    # The strategies and tensor types of `transformers` are enumerations.
    return _resolve(settings, **{name: getattr(value, "value", value) for name, value in keywords.items()})


def check_keywords(given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            alike = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {alike[0]}?" if alike else f"Use any of: {', '.join(known)}."
            raise GristmillError(f"A tokenizer has no option {name!r}. {hint}")


def _resolve(
    settings: Settings,
    *,
    add_special_tokens: bool = True,
    padding: bool | str = False,
    truncation: bool | str | None = None,
    max_length: int | None = None,
    stride: int = 0,
    is_split_into_words: bool = False,
    pad_to_multiple_of: int | None = None,
    padding_side: str | None = None,
    return_tensors: str | None = None,
    return_token_type_ids: bool | None = None,
    return_attention_mask: bool | None = None,
    return_overflowing_tokens: bool = False,
    return_special_tokens_mask: bool = False,
    return_offsets_mapping: bool = False,
    return_length: bool = False,
    verbose: bool = True,
    pad_to_max_length: bool = False,
    truncation_strategy: str | None = None,
) -> Options:
    truncation = truncation_strategy if truncation is None else truncation
    check_choice("truncation", truncation, (None, False, True, "do_not_truncate", *STRATEGIES))
    check_choice("padding", padding, (False, True, "do_not_pad", "longest", "max_length"))
    check_choice("return_tensors", return_tensors, (None, "np", "pt"))
    check_choice("padding_side", padding_side, (None, *ENDS))
    stride = check_count("stride", stride, 0)
    multiple = check_count("pad_to_multiple_of", pad_to_multiple_of or 1)

    if truncation is None:
        truncation = max_length is not None and not padding
    truncates = truncation not in (False, "do_not_truncate")
    if pad_to_max_length and not padding:
        padding = "longest" if max_length is None else "max_length"
    if max_length is not None:
        max_length = check_count("max_length", max_length)
        if padding is True and not truncates and verbose:
            warnings.warn("max_length does nothing here. Pass truncation=True or padding='max_length'.", stacklevel=6)
    elif settings.model_max_length < NO_LIMIT:
        max_length = settings.model_max_length
    pad_to = LONGEST if padding in (True, "longest") else NOT_PADDED
    if padding == "max_length" and max_length is not None:
        pad_to = max_length
    max_length = max_length if truncates else None

    if pad_to == NOT_PADDED:
        multiple = 1
    elif settings.pad_token_id is None:
        raise GristmillError(
            f"{settings.name_or_path} has no padding token. Choose one: tokenizer.pad_token = tokenizer.eos_token"
        )
    if max_length is not None and max_length % multiple:
        raise GristmillError(f"max_length={max_length} is no multiple of pad_to_multiple_of={multiple}. Make it one.")

    names = settings.model_input_names
    wanted = {
        IDS: True,
        TYPE_IDS: TYPE_IDS in names if return_token_type_ids is None else return_token_type_ids,
        MASK: MASK in names if return_attention_mask is None else return_attention_mask,
        SPECIAL_MASK: return_special_tokens_mask,
        OFFSETS: return_offsets_mapping,
        LENGTH: return_length,
        SAMPLES: return_overflowing_tokens,
    }
    return Options(
        framed=bool(add_special_tokens),
        max_length=max_length,
        strategy=STRATEGIES.index(truncation) if truncation in STRATEGIES else LONGEST_FIRST,
        keeps_end=settings.truncation_side == "left",
        stride=stride if return_overflowing_tokens and max_length is not None else NO_WINDOWS,
        pad_to=pad_to,
        multiple=multiple,
        pads_left=(padding_side or settings.padding_side) == "left",
        is_split=bool(is_split_into_words),
        tensors=return_tensors,
        outputs=tuple(name for name, is_wanted in wanted.items() if is_wanted),
    )


KEYWORDS = tuple(inspect.signature(_resolve).parameters)[1:]
