"""The loader that users hold: epochs, and the state that resumes them."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gristmill.errors import GristmillError, check_count, import_extra
from gristmill.loader.feed import Feed, Point
from gristmill.loader.formats import map_parts
from gristmill.loader.ranks import Place, Ranks
from gristmill.store.view import View

STATE_VERSION = 1  # Goes up whenever the same options would give another order.


@dataclass(slots=True)
class Progress:
    """One loop's."""

    start: Point
    epoch: int
    position: int
    batches: int = 0
    finished: bool = False

    @classmethod
    def at(cls, start: Point) -> "Progress":
        return cls(start, *start)

    def next_start(self) -> Point:
        return Point(self.epoch + 1, 0) if self.finished or self.batches > 1 else self.start


class Loader:
    """Batches, made in the background. Get one from `Dataset.batches` or `Dataset.lm_batches`.

    Each `for` over it is a new epoch, unless the last one only peeked at the first batch.
    """

    def __init__(
        self, view: View, feed: Feed, ranks: Ranks, order: dict[str, Any], vocab: Callable[[], list[str] | None]
    ) -> None:
        """`order` holds the options that decide which sample stands at each position."""
        self._view, self._feed, self._ranks, self._order, self._vocab = view, feed, ranks, order, vocab
        self._progress = Progress.at(Point(0, 0))

    def __repr__(self) -> str:
        return f"<Loader of {len(self._view):,} rows at {self._view.folder}, epoch {self.epoch}>"

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        return self._feed.steps(self.epoch, self._ranks.place().world)

    def __iter__(self) -> Iterator[Any]:
        return self._loop(self._ranks.place(), endless=False)

    def repeat(self) -> Iterator[Any]:
        """One epoch after another, without end."""
        place = self._ranks.place()
        if not self._feed.steps(self.epoch, place.world):
            raise GristmillError("There is not one batch to repeat. Use more rows, or turn drop_last off.")
        return self._loop(place, endless=True)

    @property
    def epoch(self) -> int:
        """The epoch under way, from 0; or the next one, once a loop has run to its end."""
        return self._progress.epoch + self._progress.finished

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop this epoch. A state just loaded from within this epoch still holds."""
        epoch, start = check_count("epoch", epoch, 0), self._progress.next_start()
        self._progress = Progress.at(start if start.epoch == epoch else Point(epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """How far the consumer has come, as JSON values. It is the same on every rank."""
        position = 0 if self._progress.finished else self._progress.position
        identity = {"version": STATE_VERSION, "dataset": self._view.identity, "order": self._full_order()}
        return {"epoch": self.epoch, "position": position, **identity}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from where `state_dict` was called, with any batch size and world size."""
        own = self.state_dict()
        if not isinstance(state, Mapping) or own.keys() - state.keys() or not isinstance(state["order"], Mapping):
            raise GristmillError("This is not a loader's state. Pass what loader.state_dict() returned.")
        if state["version"] != STATE_VERSION:
            raise GristmillError("This state is from a Gristmill that shuffles differently. Use set_epoch instead.")
        if state["dataset"] != own["dataset"]:
            raise GristmillError(
                f"This state is from another dataset, split or build than {self._view.folder}. Open the one that it "
                "came from, or start an epoch afresh with set_epoch."
            )
        for name in {**state["order"], **own["order"]}:
            if (saved := state["order"].get(name)) != (ours := own["order"].get(name)):
                raise GristmillError(
                    f"This state was saved with {name}={saved}, and this loader has {name}={ours}. Use the same "
                    "options, or start an epoch afresh with set_epoch."
                )
        point = Point(check_count("epoch", state["epoch"], 0), check_count("position", state["position"], 0))
        start, stop = self._feed.span(point.epoch, self._world())
        if point.position > stop - start:
            raise GristmillError(f"This state is damaged: its position is past the epoch's {stop - start:,} samples.")
        self._progress = Progress.at(point)

    def as_torch_dataset(self) -> Any:
        """For `DataLoader(..., batch_size=None)`: a dataset whose items are the batches of all ranks."""
        import_extra("torch", "torch")
        from gristmill.loader.torch_dataset import BatchDataset

        start = self._progress.next_start()
        if start.position:
            raise GristmillError(
                "A DataLoader or Trainer cannot start in the middle of a loader's epoch. Loop over the loader itself, "
                "or let the trainer resume from its own checkpoint."
            )
        if self._order.get("max_tokens") and self._order.get("epoch_size"):
            raise GristmillError(
                "With max_tokens and epoch_size together, epochs differ in length, which a DataLoader or Trainer "
                "does not expect. Leave out epoch_size, or loop over the loader itself."
            )
        return BatchDataset(self._feed, start.epoch)

    def for_trainer(self) -> dict[str, Any]:
        """For `Trainer(model, args, **loader.for_trainer())`, where `args.per_device_train_batch_size` is 1."""
        import_extra("transformers", "transformers")
        from gristmill.loader.trainer import trainer_arguments

        if self._order.get("stateful"):
            raise GristmillError("Trainer shuffles batches and carries no state between them. Leave out stateful=True.")
        return trainer_arguments(self.as_torch_dataset(), language_model="seq_len" in self._order)

    @functools.cached_property
    def vocab(self) -> list[str]:
        """The tokens by id, where fastai looks for them."""
        if (vocab := self._vocab()) is None:
            raise AttributeError("This loader has no vocab, since its dataset is not tokenized.")
        return vocab

    @property
    def c(self) -> int:
        """The number of classes, where fastai looks for it."""
        if (count := self._feed.collator.class_count) is None:
            raise AttributeError("This loader has no c, since its columns include no gm.class_ids or gm.one_hot.")
        return count

    def _world(self) -> int:
        """As far as the timeline depends on it."""
        return self._ranks.place().world if self._order.get("stateful") else 1

    def _full_order(self) -> dict[str, Any]:
        order = dict(self._order)
        if order.get("stateful"):
            order["batch_size * world_size"] = order.pop("batch_size") * self._world()
        return order

    def _loop(self, place: Place, *, endless: bool) -> Iterator[Any]:
        progress = self._progress = Progress.at(self._progress.next_start())
        points: Iterable[Point] = [progress.start]
        if endless:
            points = itertools.chain(points, (Point(epoch, 0) for epoch in itertools.count(progress.epoch + 1)))
        format, groups = self._feed.format, self._feed.stream(points, place)
        try:
            for (epoch, edges, _), batches in groups:
                start, stop = self._feed.span(epoch, place.world)
                ends = edges[place.world :: place.world].tolist()
                ends[-1] = min(ends[-1], stop)
                if format.moves:
                    batches = map(functools.partial(map_parts, format.deliver), batches)
                for batch, end in zip(batches, ends, strict=True):
                    progress.epoch, progress.position = epoch, end - start
                    progress.batches += 1
                    yield batch
        finally:
            groups.close()
        progress.finished = True
