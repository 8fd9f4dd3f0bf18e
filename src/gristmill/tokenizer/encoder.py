"""A tokenizer as it stands at one moment. It never changes, so results and pipelines can hold on to it."""

import collections
import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tokenizers
import xxhash

from gristmill.tokenizer.aligning import Alignment, align, align_words, learn_spelling
from gristmill.tokenizer.aligning_bytes import align_bytes, learn_byte_spelling, with_words
from gristmill.tokenizer.aligning_unigram import align_unigram, learn_unigram_spelling
from gristmill.tokenizer.arrays import Ids
from gristmill.tokenizer.cuda import check_gpu
from gristmill.tokenizer.cutting import NO_LIMIT
from gristmill.tokenizer.definition import ROLES, Definition
from gristmill.tokenizer.families import settings_of
from gristmill.tokenizer.library import LibraryEngine
from gristmill.tokenizer.models.bpe import BytePairs
from gristmill.tokenizer.models.unigram import Unigram
from gristmill.tokenizer.models.wordpiece import WordPiece
from gristmill.tokenizer.options import Options, options_of
from gristmill.tokenizer.preparing import prepare
from gristmill.tokenizer.probing import remembered
from gristmill.tokenizer.ragged import RaggedIds, id_type
from gristmill.tokenizer.samples import Side
from gristmill.tokenizer.template import IDS, MASK, Template, usable
from gristmill.tokenizer.texts import Texts
from gristmill.tokenizer.windows import LONGEST, LONGEST_FIRST, NO_WINDOWS, ONLY_SECOND, Rule

NO_FRAME = np.empty(0, np.uint32), np.empty(0, np.uint32)
MOST_PLANS = 256
SPLITS_SPECIAL = "split_special_tokens"
ALIGNERS: dict[type, tuple[Any, Any]] = {
    WordPiece: (align_words, learn_spelling),
    BytePairs: (align_bytes, learn_byte_spelling),
    Unigram: (align_unigram, learn_unigram_spelling),
}


class Plan(NamedTuple):
    """All that follows from a call's keywords, worked out once."""

    options: Options
    template: Template
    rule: Rule
    limit: int  # No text needs to be read beyond this many tokens.
    frame: tuple[Ids, Ids]  # For single texts.
    finds_longer: bool  # The odd token of a pair goes to the longer text, so `limit` may not be enough to read.
    is_plain: bool  # Single texts become tensors of ids and a mask, and no row can be wider than the padding.


def _is_plain(options: Options, template: Template) -> bool:
    fits = options.pad_to in (LONGEST, options.max_length) and options.strategy != ONLY_SECOND
    return bool(options.tensors) and fits and set(options.outputs) - template.all_zero == {IDS, MASK}


class Encoder:
    def __init__(self, definition: Definition, device: str = "cpu", like: "Encoder | None" = None) -> None:
        """`like` lends its engine, with its cache, if it was made of the same things."""
        self.definition, self.device = definition, device
        config = definition.config
        self._makings = definition.tokenizer_json, [*map(definition.named_token, ROLES)], config.get(SPLITS_SPECIAL)
        self._prepared: Any = like._prepared if like and like._makings == self._makings else self._prepare()
        self.facts, self.engine, self._spare_libraries = self._prepared
        if device != "cpu":
            check_gpu(device, self.engine, definition.name_or_path)
        # A role that is set to None is empty, whatever the conventions say.
        named = self.facts.special_tokens.items()
        self.special_tokens: dict[str, tuple[str, int]] = {role: it for role, it in named if config.get(role, True)}
        self.settings = settings_of(definition, self.facts, self.special_tokens.get("pad_token", (None, None))[1])
        self._plans: dict[Any, Plan] = {}

    def _prepare(self) -> Any:
        definition = self.definition
        facts, engine = prepare(definition.configured({SPLITS_SPECIAL: False}))
        if definition.config.get(SPLITS_SPECIAL):
            engine = LibraryEngine(definition, id_type(facts.size), SPLITS_SPECIAL)
        return facts, engine, collections.deque()

    def configured(self, changes: Mapping[str, Any]) -> "Encoder":
        return Encoder(self.definition.configured(changes), self.device, self)

    @functools.cached_property
    def opposite(self) -> "Encoder":
        """The same with `split_special_tokens` turned over."""
        return self.configured({SPLITS_SPECIAL: not self.definition.config.get(SPLITS_SPECIAL)})

    @functools.cached_property
    def fingerprint(self) -> str:
        settings = self.special_tokens, self.settings.truncation_side, bool(self._makings[-1])
        return xxhash.xxh3_128_hexdigest((json.dumps(settings, sort_keys=True) + self._makings[0]).encode())

    def plan(self, sides: int, keywords: Mapping[str, Any]) -> Plan:
        key = sides, *keywords.items()
        try:
            return self._plans[key]
        except (KeyError, TypeError):
            options, name = options_of(self.settings, keywords), self.definition.name_or_path
        template = usable(self.facts.templates[sides, options.framed], name)
        rule = options.rule(template.special, name)
        reads_all = options.keeps_end or options.stride != NO_WINDOWS or options.is_split
        limit = NO_LIMIT if reads_all else rule.budget
        finds_longer = sides == 2 and limit % 2 == 1 and rule.strategy == LONGEST_FIRST
        is_plain = sides == 1 and not reads_all and self.device == "cpu" and _is_plain(options, template)
        plan = Plan(options, template, rule, limit, template.frame(), finds_longer, is_plain)
        if len(self._plans) == MOST_PLANS:
            self._plans.clear()
        with contextlib.suppress(TypeError):
            self._plans[key] = plan
        return plan

    def encode_sides(self, sides: list[Side], plan: Plan) -> list[RaggedIds]:
        """Without special tokens: the ids of each text, or of each word."""
        encoded = [self.engine.encode(side.texts, plan.limit, NO_FRAME) for side in sides]
        if plan.finds_longer:
            self._find_longer(sides, *encoded, limit=plan.limit)
        return encoded

    def _find_longer(self, sides: list[Side], first: RaggedIds, second: RaggedIds, *, limit: int) -> None:
        """Where both were cut, leave that mark only on the longer."""
        samples = np.flatnonzero(first.truncated & second.truncated)
        while len(samples):
            limit *= 4
            more = [self.engine.encode(side.take(samples), limit, NO_FRAME) for side in sides]
            first_length, second_length = (np.diff(ids.offsets) + ids.truncated for ids in more)
            second.truncated[samples] = first_length <= second_length
            samples = samples[more[0].truncated & more[1].truncated]

    def align(self, texts: Texts, ids: RaggedIds) -> Alignment | None:
        """None if only `tokenizers` can."""
        walk, spelling = self._aligner
        return None if spelling is None else align(walk, spelling, texts.spans, ids)

    @property
    def unknown_id(self) -> int | None:
        """As the aligner knows it."""
        return getattr(self._aligner[1], "unknown", None)

    def with_words(self, texts: Texts, ids: RaggedIds, found: Alignment) -> Alignment:
        """The other models' alignments come with them."""
        walk, spelling = self._aligner
        return with_words(self.engine.tables, spelling, texts, ids, found) if walk is align_bytes else found

    @functools.cached_property
    def _aligner(self) -> tuple[Any, Any]:
        definition, size, key = self.definition, self.facts.size, self.fingerprint
        if isinstance(self.engine, LibraryEngine):
            return None, None
        model = self.engine.tables.model
        walk, learn = ALIGNERS.get(type(model), (None, None))
        return walk, learn and remembered(learn, definition, model, size, key=key)

    @contextlib.contextmanager
    def library(self) -> Iterator[tokenizers.Tokenizer]:
        """A tokenizer of the reference library that no other thread is using, since truncation is part of its state."""
        try:
            tokenizer = self._spare_libraries.pop()
        except IndexError:
            tokenizer = self.definition.library_tokenizer()
        try:
            yield tokenizer
        finally:
            self._spare_libraries.append(tokenizer)
