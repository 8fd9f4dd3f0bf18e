"""Batches as JAX arrays."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from gristmill.errors import GristmillError
from gristmill.loader.formats import Format, is_sparse


def make(device: Any) -> Format:
    try:
        return JaxArrays(jax.local_devices(backend=device)[0] if isinstance(device, str) else device)
    except RuntimeError as error:
        raise GristmillError(f"JAX cannot use device={device!r} ({error}). Choose another, or none.") from None


@dataclass
class JaxArrays(Format):
    device: Any  # Or a sharding.
    is_slow = True

    def convert(self, value: Any) -> Any:
        if is_sparse(value):
            from jax.experimental.sparse import BCOO

            coo = value.tocoo()
            return BCOO((self.convert(coo.data), self.convert(np.stack(coo.coords, axis=1))), shape=coo.shape)
        if not (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
            return value
        narrow = value.astype(jax.dtypes.canonicalize_dtype(value.dtype), copy=False)
        if value.dtype.kind in "iu" and narrow is not value and not np.array_equal(narrow, value):
            raise GristmillError(
                f"A batch holds {value[narrow != value][0]}, which JAX would wrap to 32 bits. Leave that column out "
                'with columns=, or call jax.config.update("jax_enable_x64", True).'
            )
        return jax.device_put(narrow, self.device)
