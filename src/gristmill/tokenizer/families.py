"""Defaults that `transformers` keeps in its classes, where a tokenizer's files are silent."""

from gristmill.errors import check_choice, check_count
from gristmill.tokenizer.definition import Definition
from gristmill.tokenizer.facts import Facts
from gristmill.tokenizer.options import ENDS, Settings
from gristmill.tokenizer.template import IDS, MASK, TYPE_IDS
from gristmill.tokenizer.windows import NO_SIDE, SIDE, VALUE

NO_MAX_LENGTH = int(1e30)
PADDED_ON_THE_LEFT = ("codellama", "cohere", "gemma", "llama", "xlnet")
WITHOUT_TYPE_IDS = ("distilbert", "albert", "xlnet")
# Their special tokens depend on the language, and on whether a text is a target.
TRANSLATORS = ("mbart", "nllb", "m2m", "plbart", "seamless")


def family(definition: Definition) -> str:
    return str(definition.config.get("tokenizer_class", "")).lower()


def settings_of(definition: Definition, facts: Facts, pad_id: int | None) -> Settings:
    config, name = definition.config, family(definition)
    pair = facts.templates[2, True]
    # They tell the texts of a pair apart if the special token at its end has one.
    has_type_ids = pair and pair.slots[TYPE_IDS][-1, SIDE] == NO_SIDE and pair.slots[TYPE_IDS][-1, VALUE]
    has_type_ids = has_type_ids and not name.startswith(WITHOUT_TYPE_IDS)
    length = config.get("model_max_length") or config.get("max_len") or NO_MAX_LENGTH
    settings = Settings(
        definition.name_or_path,
        check_count("model_max_length", int(length) if isinstance(length, float) else length),
        config.get("model_input_names", [IDS, TYPE_IDS, MASK] if has_type_ids else [IDS, MASK]),
        config.get("padding_side", "left" if name.startswith(PADDED_ON_THE_LEFT) else "right"),
        config.get("truncation_side", "right"),
        pad_id,
    )
    check_choice("padding_side", settings.padding_side, ENDS)
    check_choice("truncation_side", settings.truncation_side, ENDS)
    return settings
