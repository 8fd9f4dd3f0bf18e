"""From the options of `batches` and `lm_batches` to a loader."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gristmill.errors import GristmillError, check_count
from gristmill.loader import shuffling
from gristmill.loader.buckets import BudgetPlan
from gristmill.loader.collating import RowCollator
from gristmill.loader.feed import Feed, Transform
from gristmill.loader.formats import format_named
from gristmill.loader.groups import Collator
from gristmill.loader.language import Lanes, TextCollator
from gristmill.loader.loader import Loader
from gristmill.loader.plans import FixedPlan, Plan
from gristmill.loader.ranks import Ranks
from gristmill.loader.reader import Reader
from gristmill.loader.shuffling import Shuffle, choose_window, seed_key, stored_bytes
from gristmill.store.view import View


@dataclass
class Options:
    """Those that every loader has."""

    shuffle: bool = True
    shuffle_window: int | None = None
    seed: int = 0
    format: str = "numpy"
    device: Any = None
    drop_last: bool = False
    epoch_size: int | None = None
    transform: Transform | None = None
    transform_threads: int = 1
    distributed: bool | None = None
    rank: int | None = None
    world_size: int | None = None

    def __post_init__(self) -> None:
        self.seed = check_count("seed", self.seed, 0)
        self.epoch_size = None if self.epoch_size is None else check_count("epoch_size", self.epoch_size)
        check_count("transform_threads", self.transform_threads)
        if self.transform is not None and not callable(self.transform):
            raise GristmillError(f"transform must be a function of (batch, rng), not {self.transform!r}.")
        self.ranks = Ranks(self.distributed, self.rank, self.world_size)
        self.converter = format_named(self.format, self.device)
        self.shuffle_seed = self.seed if self.shuffle else None

    def order(self, view: View, count: int) -> Shuffle:
        window = choose_window(view, count, self.shuffle_window)
        return Shuffle(count, window, seed_key(self.seed, "order") if self.shuffle else None)

    def loader(
        self, view: View, plan_for: Callable[[int], Plan], collator: Collator, vocab: Any, **order: Any
    ) -> Loader:
        feed = Feed(
            plan_for, collator, self.converter, self.epoch_size, self.seed, self.transform, self.transform_threads
        )
        common = {"shuffle": bool(self.shuffle), "seed": self.seed, "epoch_size": self.epoch_size}
        return Loader(view, feed, self.ranks, common | order, vocab)


def row_loader(
    view: View, batch_size: int | None, max_tokens: int | None, columns: Any, sparse: bool, options: Options, vocab: Any
) -> Loader:
    if batch_size is None and max_tokens is None:
        raise GristmillError("Say how large a batch is, as in batches(64) or batches(max_tokens=8192).")
    batch_size = None if batch_size is None else check_count("batch_size", batch_size)
    order = options.order(view, len(view))
    scattered = options.shuffle and order.window >= len(view) and stored_bytes(view) > shuffling.SHUFFLED_WHOLE_BYTES
    collator = RowCollator(view, columns, seed=options.seed, sparse=sparse, scattered=scattered)
    budget = {}
    if max_tokens is None:
        assert batch_size is not None
        plan: Plan = FixedPlan(len(view), order, batch_size, options.drop_last)
    elif collator.sequences:
        budget = {"max_tokens": check_count("max_tokens", max_tokens), "batch_size": batch_size}
        lengths = Reader(view, collator.sequences)
        plan = BudgetPlan(lengths, int(max_tokens), batch_size, order.window, options.shuffle_seed, options.drop_last)
    else:
        raise GristmillError("max_tokens needs a column whose rows differ in length. Give a batch size instead.")
    plan_for = functools.partial(_at_any_world_size, plan)
    return options.loader(view, plan_for, collator, vocab, shuffle_window=order.window, **budget)


def text_loader(view: View, batch_size: int, seq_len: int, stateful: bool, options: Options, vocab: Any) -> Loader:
    batch_size, seq_len = check_count("batch_size", batch_size), check_count("seq_len", seq_len)
    text = TextCollator(view, seq_len, options.shuffle_seed)
    if not text.count:
        raise GristmillError(f"The dataset has {text.tokens:,} tokens, too few for seq_len={seq_len}. Lower it.")
    if stateful:
        lanes = functools.partial(_in_lanes, text.count, batch_size, options.epoch_size)
        return options.loader(view, lanes, text, vocab, seq_len=seq_len, stateful=True, batch_size=batch_size)
    order = options.order(view, text.count)
    plan_for = functools.partial(_at_any_world_size, FixedPlan(text.count, order, batch_size, options.drop_last))
    return options.loader(view, plan_for, text, vocab, seq_len=seq_len, shuffle_window=order.window)


def _at_any_world_size(plan: Plan, world: int) -> Plan:
    return plan


def _in_lanes(windows: int, batch_size: int, epoch_size: int | None, world: int) -> Plan:
    lanes = batch_size * world
    if windows < lanes:
        raise GristmillError(
            f"The text has {windows:,} windows, too few for {lanes} rows. Lower batch_size or seq_len."
        )
    if (epoch_size or 0) % lanes:
        raise GristmillError(f"With stateful=True, make epoch_size a multiple of the {lanes} rows in a step.")
    return FixedPlan(windows // lanes * lanes, Lanes(lanes, windows // lanes), batch_size, drop_last=True)
