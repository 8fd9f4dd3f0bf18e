import io

import numpy as np
import pytest
from PIL import Image

import gristmill as gm
from tests.loader.stored import store

RAW = {"mean": 0, "std": 1 / 255}


def encoded(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def decoded(images, size, **options):
    ((x,),) = store({"image": images}).batches(
        len(images), shuffle=False, columns=(gm.image("image", size, **options),)
    )
    return x


def ramp(height, width):
    """Red says how far across, and green how far down."""
    down, across = np.mgrid[:height, :width]
    return np.stack([across * 255 // width, down * 255 // height, 0 * down], axis=2).astype(np.uint8)


def test_an_image_is_cropped_at_its_centre_and_normalised(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
    (tmp_path / "a.png").write_bytes(encoded(pixels))
    expected = (pixels[:, 2:10] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    for value in encoded(pixels), str(tmp_path / "a.png"):
        x = decoded([value], 8)
        assert x.dtype == np.float32
        np.testing.assert_allclose(x[0], expected.transpose(2, 0, 1), atol=1e-5)


def test_a_large_photograph_is_scaled_and_turned_as_its_camera_says():
    sideways = Image.Exif()
    sideways[0x0112] = 6
    photographs = [encoded(ramp(400, 800), "JPEG"), encoded(np.rot90(ramp(400, 800)), "JPEG", exif=sideways)]
    for x in decoded(photographs, (20, 40), **RAW):
        assert np.abs(x.transpose(1, 2, 0) - ramp(20, 40)).max() < 12


def test_any_mode_becomes_rgb():
    grey = np.full((4, 4), 128, np.uint8)
    images = [encoded(grey), encoded(grey.astype(np.uint16) << 8), encoded(np.dstack([grey] * 4)), encoded(grey, "GIF")]
    np.testing.assert_allclose(decoded(images, 2, **RAW), 128, atol=1e-3)


def test_augmentation_crops_and_flips_by_seed_and_epoch_at_any_world_size():
    ds, columns = store({"image": [encoded(ramp(40, 60))] * 40}), (gm.image("image", 8, augment=True, **RAW),)
    loader = ds.batches(40, columns=columns)
    [(first,)], [(second,)] = loader, loader
    assert len({x.tobytes() for x in [*first, *second]}) == 80
    assert 8 < np.sum(first[:, 0, 0, 0] > first[:, 0, 0, -1]) < 32 and (first[:, 1, 0] < first[:, 1, -1]).all()
    [(half,)] = ds.batches(20, columns=columns, rank=1, world_size=2)
    assert np.array_equal(half, first[20:])


def test_a_bad_image_is_an_error_that_names_its_row():
    with pytest.raises(gm.GristmillError, match=r"Row 1 \(item 1\) has an image .* cannot be read"):
        decoded([encoded(ramp(4, 4)), encoded(ramp(40, 40))[:60]], 4)
    with pytest.raises(gm.GristmillError, match="needs paths or encoded images"):
        decoded([1], 4)
