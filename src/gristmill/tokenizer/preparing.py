"""From a definition to a running engine. The slow part happens once, and is kept in the disk cache."""

import json
from importlib import import_module
from typing import Any, NamedTuple

from gristmill.native.source_stamp import source_stamp
from gristmill.tokenizer.added import prepare_added_tokens
from gristmill.tokenizer.definition import ROLES, Definition
from gristmill.tokenizer.engine import Engine
from gristmill.tokenizer.facts import Facts, learn_facts
from gristmill.tokenizer.library import LibraryEngine
from gristmill.tokenizer.loop import Tables
from gristmill.tokenizer.model import NotCovered
from gristmill.tokenizer.models import MODELS
from gristmill.tokenizer.probing import remembered
from gristmill.tokenizer.ragged import id_type

MOST_IDS = 1 << 24  # The cache keeps an id in three bytes.


class _Covered(NamedTuple):
    model_type: str
    tables: Tables


def prepare(definition: Definition) -> tuple[Facts, Engine | LibraryEngine]:
    stamps = [source_stamp(_module_name(model_type)) for model_type in MODELS]
    key = repr((stamps, [definition.named_token(role) for role in ROLES])) + definition.tokenizer_json
    facts, covered = remembered(_tokenizer, definition, key=key)
    if isinstance(covered, str):
        return facts, LibraryEngine(definition, id_type(facts.size), covered)
    loop = import_module(_module_name(covered.model_type)).loop
    return facts, Engine(loop, covered.tables, id_type(facts.size))


def _module_name(model_type: str) -> str:
    return f"gristmill.tokenizer.models.{MODELS[model_type]}"


def _tokenizer(definition: Definition) -> tuple[Facts, _Covered | str]:
    """The facts, and the tables or the reason why there are none."""
    tokenizer = definition.library_tokenizer()
    facts = learn_facts(definition, tokenizer)
    spec: dict[str, Any] = json.loads(tokenizer.to_str())  # With the defaults filled in and old forms renewed.
    model_type = spec["model"]["type"]
    try:
        if model_type not in MODELS:
            raise NotCovered(f"its {model_type} model")
        if facts.size > MOST_IDS:
            raise NotCovered("the size of its vocabulary")
        model = import_module(_module_name(model_type)).prepare(spec, tokenizer)
        added = prepare_added_tokens(tokenizer, model.cuts)
    except NotCovered as reason:
        return facts, str(reason)
    return facts, _Covered(
        model_type, Tables(model.tables, added, model.cuts, model.growth, model.scratch, model.variety)
    )
