"""WordPiece on an NVIDIA GPU. Only `device` imports numba-cuda, and this module imports that only when it must."""

import re
import sys
from typing import Any

from gristmill.errors import GristmillError, import_extra
from gristmill.tokenizer.models.wordpiece import WordPiece


def device_name(device: Any) -> str:
    """ "cpu", or "cuda:N". Plain "cuda" is the GPU that torch is using, or else the first."""
    name = "cpu" if device is None else str(device)
    if not re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", name):
        raise GristmillError(f"device must be 'cpu', 'cuda' or one such as 'cuda:1', not {name!r}.")
    if name != "cuda":
        return name
    torch = sys.modules.get("torch")
    return f"cuda:{torch.cuda.current_device() if torch and torch.cuda.is_initialized() else 0}"


def wordpiece_of(engine: Any) -> WordPiece | None:
    model = getattr(getattr(engine, "tables", None), "model", None)
    return model if isinstance(model, WordPiece) else None


def check_gpu(device: str, engine: Any, name: str) -> None:
    """Fail now if the tokenizer cannot run there."""
    if wordpiece_of(engine) is None:
        raise GristmillError(
            f"The GPU runs WordPiece with BERT's normalizer, and {name} is or needs something else. Leave out device."
        )
    import_extra("numba_cuda", "cuda")
    from gristmill.tokenizer.cuda.device import open_gpu

    open_gpu(device)
