"""Image files and encoded images as normalised arrays."""

import functools
import io
import math
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, check_count, import_extra
from gristmill.flow.types import type_name
from gristmill.loader.outputs import Column, Output, Rows, field_of
from gristmill.loader.shuffling import seed_key
from gristmill.native.arrow_buffers import holds_bytes
from gristmill.store.view import View

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
LEAST_AREA = 0.35  # Of the largest crop that fits.
MOST_STRETCH = 4 / 3
ORIENTATION = 0x0112  # The EXIF tag.
SIDEWAYS = (5, 6, 7, 8)


def image(
    column: str,
    size: int | tuple[int, int],
    *,
    augment: bool = False,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Column:
    """A column of paths or of encoded images, as float32 [3, height, width]: (RGB / 255 - mean) / std.

    Each image is scaled to cover `size` and cropped at its centre. With `augment`, the crop's place, area and
    proportions are random, and half of the images are flipped left to right.
    """
    sides = tuple(size) if isinstance(size, Sequence) else (size, size)
    if len(sides) != 2:
        raise GristmillError(f"size must be a number or (height, width), not {size!r}.")
    if np.shape(mean) not in ((), (3,)) or np.shape(std) not in ((), (3,)) or not np.all(std):
        raise GristmillError("mean and std must each be one number or three, and std cannot be zero.")
    height, width = (check_count("size", side) for side in sides)
    return Column(column, functools.partial(_Image, column, height, width, augment, mean, std))


class _Image(Output):
    def __init__(self, column: str, height: int, width: int, augment: bool, mean: Any, std: Any, view: View) -> None:
        import_extra("PIL.Image", "images")
        kind = field_of(view, column).type
        if not holds_bytes(kind):
            raise GristmillError(
                f"gm.image needs paths or encoded images, but {column!r} holds {type_name(kind)}. "
                "Name a column of arrays on its own, and scale it in a transform."
            )
        self.columns, self._height, self._width, self._augment = [column], height, width, augment
        self._are_paths = pa.types.is_large_string(kind)
        self._scale = np.float32(1 / 255) / np.asarray(std, np.float32).reshape(-1, 1, 1)
        self._shift = np.asarray(np.divide(mean, std), np.float32).reshape(-1, 1, 1)

    def make(self, rows: Rows) -> Iterable[Any]:
        from PIL import Image

        group, column = rows.group, self.columns[0]
        out = group.empty((len(group), 3, self._height, self._width), np.float32)
        for row, value in enumerate(rows.complete(column).to_pylist()):
            source = Path(rows.view.manifest.root or "", value) if self._are_paths else io.BytesIO(value)
            draws = random.Random(seed_key(rows.seed, "image", int(group.timeline[row]))) if self._augment else None
            try:
                with Image.open(source) as picture:
                    scaled = self._scaled(picture, draws)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                problem = f"has an image in the column {column!r} that cannot be read ({error})"
                rows.refuse(row, problem, "Replace it, or .filter it out.")
            planes = b"".join(scaled.tobytes("raw", band) for band in "RGB")
            np.multiply(np.frombuffer(planes, np.uint8).reshape(out.shape[1:]), self._scale, out=out[row])
            out[row] -= self._shift
        return group.cut(out)

    def _scaled(self, picture: Any, draws: random.Random | None) -> Any:
        from PIL import Image, ImageOps

        stored = picture.size
        width, height = stored[::-1] if picture.getexif().get(ORIENTATION) in SIDEWAYS else stored
        left, top, wide, high = self._crop(width, height, draws)
        # A JPEG decodes much faster at a half, a quarter or an eighth of its size.
        needed = max(self._width / (wide * width), self._height / (high * height))
        picture.draft("RGB", (math.ceil(stored[0] * needed), math.ceil(stored[1] * needed)))
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I;16"):  # Converting would clip it to white.
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        if picture.mode != "RGB":
            picture = picture.convert("RGBA" if "transparency" in picture.info else "RGB").convert("RGB")
        width, height = picture.size
        box = left * width, top * height, min(1, left + wide) * width, min(1, top + high) * height
        scaled = picture.resize((self._width, self._height), Image.Resampling.BILINEAR, box)
        return ImageOps.mirror(scaled) if draws and draws.random() < 0.5 else scaled

    def _crop(self, width: int, height: int, draws: random.Random | None) -> tuple[float, float, float, float]:
        """Its left, top, width and height, as shares of the image's."""
        ratio = self._width * height / (self._height * width) * (MOST_STRETCH ** draws.uniform(-1, 1) if draws else 1)
        side = math.sqrt(draws.uniform(LEAST_AREA, 1)) if draws else 1
        wide, high = side * min(1, ratio), side * min(1, 1 / ratio)
        across, down = (draws.random(), draws.random()) if draws else (0.5, 0.5)
        return across * (1 - wide), down * (1 - high), wide, high
