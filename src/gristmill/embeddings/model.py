"""A model in training, and one epoch of it on all cores."""

import contextlib
import math
import numbers
import queue
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gristmill.embeddings.learning import SCRATCH_ROWS, STEPS_AHEAD, Work, layout_for, learner, write_records
from gristmill.embeddings.sampling import choose_words, new_sampler
from gristmill.embeddings.stored import StoredWords
from gristmill.errors import GristmillError, check_choice, check_count
from gristmill.loader.shuffling import seed_key
from gristmill.native.float_rows import EXPONENT, LANES, MANTISSA, new_matrix
from gristmill.native.indexing import edges_of
from gristmill.native.threads import parallel_map, thread_count
from gristmill.tokenizer.words import WordCounts
from gristmill.tokenizer.words.packed import pack

LARGEST_VECTOR, MOST_NEGATIVES = 10_000, 1000
# A task is long enough to be worth a call, and short enough for threads to end together and for Ctrl-C to be quick.
FEWEST_TASKS, SHORTEST_TASK, LONGEST_TASK = 512, 1 << 10, 1 << 16
MOST_PAIRS_PER_TASK = 1 << 22
ROWS_AT_ONCE = 1024
# Updates that wait in replicas cannot see each other, so they overshoot: 16 replicas halved the analogy score.
# Two already cost 0.01, and no number between has been scored.
MOST_REPLICAS = 2
LEAST_USES_OF_REPLICA = 64  # By one thread in one epoch.
REPLICA_CELLS = 3 << 18


@dataclass(frozen=True)
class Settings:
    """All that decides the vectors, besides the corpus."""

    vector_size: int
    window: int
    min_count: int
    sg: int
    negative: int
    sample: float
    alpha: float
    min_alpha: float
    ns_exponent: float
    epochs: int
    seed: int

    def __post_init__(self) -> None:
        check_choice("sg", self.sg, (0, 1))
        object.__setattr__(self, "sg", int(self.sg))
        for name, least in {
            "vector_size": 1,
            "window": 1,
            "min_count": 0,
            "negative": 1,
            "epochs": 1,
            "seed": 0,
        }.items():
            object.__setattr__(self, name, check_count(name, getattr(self, name), least))
        for name, most in {"vector_size": LARGEST_VECTOR, "negative": MOST_NEGATIVES}.items():
            if getattr(self, name) > most:
                raise GristmillError(f"{name} must be at most {most:,}, not {getattr(self, name):,}.")
        limits = {"sample": (0, math.inf), "alpha": (1e-30, 1e3), "min_alpha": (0, 1e3), "ns_exponent": (-10, 10)}
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not low <= float(value) < high:
                raise GristmillError(f"{name} must be a number from {low:g} to under {high:g}, not {value!r}.")
            object.__setattr__(self, name, float(value))


class Model:
    def __init__(self, stored: StoredWords, settings: Settings) -> None:
        self._stored, self._settings = stored, settings
        counts = stored.count()
        kept = WordCounts.of(pack(stored.words), counts, settings.min_count).to_arrow()
        if not len(kept):
            raise GristmillError(_why_empty(stored, settings))
        ids = stored.tokenizer.vocabulary.table.find(pack(kept["word"])) - 1
        self.words, self.counts = stored.words.take(ids), counts[ids]
        self._sampler = new_sampler(len(counts), ids, self.counts, settings.sample, settings.ns_exponent)
        self.losses: list[float] = []

        edges = [
            (shard, i, batch.edges[-1])
            for shard in range(stored.shards)
            for i, batch in enumerate(stored.batches(shard))
        ]
        longest = max(int(np.diff(stored.batches(shard)[i].edges).max(initial=1)) for shard, i, _ in edges)
        if longest == 1:
            raise _nothing_to_learn()
        self._window = min(settings.window, 1 << 29)
        reach = min(settings.window, longest)
        self.total = int(sum(size for *_, size in edges))
        pairs = (settings.negative + 1) * reach if settings.sg else settings.negative + reach
        size = min(max(self.total // FEWEST_TASKS, SHORTEST_TASK), LONGEST_TASK, MOST_PAIRS_PER_TASK // pairs + 1)
        self._tasks = np.concatenate([_tasks_in(*each, size) for each in edges])

        self._copies = thread_count() if 1 < thread_count() <= MOST_REPLICAS else 0
        self._layout = layout_for(settings.negative, bool(settings.sg), self._copies)
        width = -(-settings.vector_size // LANES) * LANES
        self._learn = learner(width, bool(settings.sg))
        self._works = self._new_works(width, size, reach)
        self._matrix = new_matrix(self._works[-1].first_row + 2 * self._works[-1].replicas + SCRATCH_ROWS, width)
        self._idle: queue.LifoQueue[Work] = queue.LifoQueue()
        for work in self._works:
            self._idle.put(work)
        inputs, rng = self.weights[::2, : settings.vector_size], np.random.default_rng(settings.seed)
        for first in range(0, len(inputs), ROWS_AT_ONCE):
            block = inputs[first : first + ROWS_AT_ONCE]
            block[:] = (rng.random(block.shape, np.float32) - 0.5) * (2 / settings.vector_size)

    def _new_works(self, width: int, task_size: int, reach: int) -> list[Work]:
        threads = thread_count()
        common = int(np.count_nonzero(self.counts >= LEAST_USES_OF_REPLICA * threads))
        replicas = 2 * min(common, REPLICA_CELLS // width) if self._copies else 0
        steps, works = task_size // self._layout.positions + STEPS_AHEAD + 6, []
        for thread in range(threads):
            # With a gap, or cores would fetch each other's rows.
            first_row = 2 * len(self.words) + thread * (2 * replicas + 2 * SCRATCH_ROWS) + SCRATCH_ROWS
            rows, lows, highs = np.zeros((3, task_size + 2 * reach + 1), np.int32)
            records, meter = np.zeros(steps * self._layout.size, np.int32), new_matrix(3, LANES).reshape(-1)
            works.append(Work(first_row, replicas, rows, lows, highs, records, meter))
        return works

    @contextlib.contextmanager
    def _replicated(self) -> Iterator[None]:
        size = self._works[0].replicas
        shared = self._matrix[:size]
        copies = [np.split(self._matrix[work.first_row :][: 2 * size], 2) for work in self._works]
        for new, old in copies:
            new[:] = old[:] = shared
        yield
        for new, old in copies:
            shared += new - old

    @property
    def weights(self) -> np.ndarray:
        """Each word's input row and output row."""
        return self._matrix[: 2 * len(self.words)]

    def vectors(self) -> np.ndarray:
        return self.weights[::2, : self._settings.vector_size].copy()

    def train_epoch(self, advance: Callable[[int], None]) -> int:
        """Returns the number of predictions made. Tasks come in a new order, so that a sorted corpus does no harm."""
        settings, epoch = self._settings, len(self.losses)
        tasks = np.random.default_rng([settings.seed, epoch]).permutation(self._tasks)
        done = epoch * self.total + edges_of(tasks[:, 3] - tasks[:, 2])
        rates = np.interp(
            done, [0, settings.epochs * self.total], [settings.alpha, min(settings.min_alpha, settings.alpha)]
        )
        results = np.zeros((len(tasks), 2))

        def run(number: int) -> None:
            shard, batch, first, stop = tasks[number].tolist()
            work = self._idle.get()
            try:
                results[number] = self._train(
                    work, shard, batch, first, stop, tuple(rates[number : number + 2].tolist())
                )
            finally:
                self._idle.put(work)
            advance(stop - first)

        with self._replicated():
            parallel_map(run, len(tasks))
        predictions, loss = results.sum(axis=0).tolist()
        self.losses.append(loss / predictions if predictions else math.nan)
        return int(predictions)

    def _train(self, work: Work, shard: int, index: int, first: int, stop: int, rates: object) -> tuple[int, float]:
        settings, sampler, batch = self._settings, self._sampler, self._stored.batches(shard)[index]
        key = seed_key(settings.seed, len(self.losses), shard, index)
        task = int(batch.edges.searchsorted(first, "right")) - 1, first, stop
        bounds = choose_words(sampler, key, self._window, *batch, task, work.rows, work.lows, work.highs)
        if bounds[0] == bounds[1]:
            return 0, 0.0
        key = seed_key(key, first)
        write_records(sampler.aliases, key, self._layout, self._window, work, bounds)
        meter = work.meter.reshape(-1, LANES)
        meter[MANTISSA], meter[EXPONENT] = 1, 0
        predictions = self._learn(self._matrix.reshape(-1), self._layout, work, *bounds[:2], rates)
        return predictions, -math.log(math.prod(meter[MANTISSA].tolist())) - math.log(2) * sum(meter[EXPONENT].tolist())

    def check_trained(self) -> None:
        if all(map(math.isnan, self.losses)):
            raise _nothing_to_learn()
        if not np.isfinite(self.weights.sum(axis=1)).all():
            raise GristmillError(f"Training has diverged. Use a lower alpha than {self._settings.alpha}.")


def _tasks_in(shard: int, batch: int, positions: int, size: int) -> np.ndarray:
    firsts = np.arange(0, positions, size)
    return np.stack(np.broadcast_arrays(shard, batch, firsts, np.minimum(firsts + size, positions)), axis=1)


def _nothing_to_learn() -> GristmillError:
    return GristmillError(
        "No word had another beside it, so there was nothing to learn. A document is a text or a list of words, and "
        "a file's name must be a Path if it is in a list. For a tiny corpus, use min_count=1 and sample=0."
    )


def _why_empty(stored: StoredWords, settings: Settings) -> str:
    least = max(settings.min_count, stored.tokenizer.min_count)
    if len(stored.words) > len(stored.tokenizer.special_tokens) or stored.view.manifest.counts.get("unknown_words"):
        return f"The vocabulary is empty: no word occurs min_count={least} times. Lower min_count, or use more text."
    return "The vocabulary is empty: the corpus has no words. Check its path or column; a generator can be read once."
