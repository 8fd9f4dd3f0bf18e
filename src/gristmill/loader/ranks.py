"""Which of several training processes this is."""

import os
import sys
from dataclasses import dataclass
from typing import NamedTuple

from gristmill.errors import GristmillError, check_choice, check_count

# torchrun and Accelerate, Open MPI, other MPIs, and Slurm's srun. A launcher that another started comes first.
LAUNCHER_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


class Place(NamedTuple):
    rank: int
    world: int


ALONE = Place(0, 1)


def launched_place() -> Place:
    if (group := sys.modules.get("torch.distributed")) and group.is_available() and group.is_initialized():
        return Place(group.get_rank(), group.get_world_size())
    if (jax := sys.modules.get("jax")) and jax.distributed.is_initialized():
        return Place(jax.process_index(), jax.process_count())
    for rank, world in LAUNCHER_VARIABLES:
        if size := os.environ.get(world):
            number = os.environ.get(rank, "0" if size == "1" else "")
            if not (number.isdecimal() and size.isdecimal() and int(number) < int(size)):
                raise GristmillError(
                    f"The environment has {world}={size!r} and {rank}={number!r}, which name no rank. "
                    "Correct them, or pass rank= and world_size=, or distributed=False."
                )
            return Place(int(number), int(size))
    return ALONE


@dataclass(frozen=True)
class Ranks:
    """What the user said. The launcher is asked late, since a loader is often made before the process group."""

    distributed: bool | None
    rank: int | None
    world_size: int | None

    def __post_init__(self) -> None:
        check_choice("distributed", self.distributed, (True, False, None))
        if self.rank is None and self.world_size is None:
            return
        if self.rank is None or self.world_size is None or self.distributed is False:
            raise GristmillError("Give rank= and world_size= together, and without distributed=False.")
        if check_count("rank", self.rank, 0) >= check_count("world_size", self.world_size):
            raise GristmillError(f"rank counts from 0, so it must be below {self.world_size}, not {self.rank}.")

    def place(self) -> Place:
        if self.rank is not None and self.world_size is not None:
            return Place(int(self.rank), int(self.world_size))
        place = ALONE if self.distributed is False else launched_place()
        if place.world > 1 and not self.distributed:
            raise GristmillError(
                f"This process is rank {place.rank} of {place.world}. Pass distributed=True to give each rank its "
                "share of the rows, or distributed=False to give each all of them."
            )
        return place
