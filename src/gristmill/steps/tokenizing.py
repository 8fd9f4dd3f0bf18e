"""`Pipeline.tokenize`: a column of text becomes `input_ids`."""

from typing import Any

from gristmill.store.view import View


def saved_tokenizer(view: View) -> Any:
    import gristmill

    saved = view.attachment("tokenizer")
    return None if saved is None else gristmill.Tokenizer.from_json(saved)
