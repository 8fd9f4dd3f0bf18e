"""From a definition to a running engine."""

from gristmill.tokenizer.definition import Definition
from gristmill.tokenizer.facts import Facts, learn_facts
from gristmill.tokenizer.library import LibraryEngine
from gristmill.tokenizer.ragged import id_type


def prepare(definition: Definition) -> tuple[Facts, LibraryEngine]:
    facts = learn_facts(definition, definition.library_tokenizer())
    return facts, LibraryEngine(definition, id_type(facts.size), "its model")
