"""In the place of a tokenizer of `transformers`."""

import copy
import pickle
import random

import datasets
import pytest
import tokenizers
import torch
import transformers

import gristmill as gm
from tests.call.pairs import NAMES, ours, plain, sentences, theirs
from tests.support import python

TEXTS = sentences(random.Random(2), 16)


def tiny(kind, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    return kind(transformers.BertConfig(**sizes, **options)).eval()


def train(tokenizer, model, folder, collator=None, **columns):
    data = datasets.Dataset.from_dict({"text": TEXTS, **columns})
    data = data.map(lambda batch: tokenizer(batch["text"], truncation=True), batched=True)
    options = {"max_steps": 2, "per_device_train_batch_size": 4, "report_to": [], "use_cpu": True, "disable_tqdm": True}
    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments(folder, save_strategy="no", **options),
        data_collator=collator,
        train_dataset=data,
        processing_class=tokenizer,
    )
    loss = trainer.train().training_loss
    trainer.save_model()
    return loss


def test_trainer_pads_with_it_and_saves_it(tmp_path):
    model = transformers.BertForSequenceClassification
    losses = [train(tokenizer, tiny(model), tmp_path, label=[0, 1] * 8) for tokenizer in (theirs(), ours())]
    assert losses[0] == losses[1]
    for loader in transformers.AutoTokenizer, gm.Tokenizer:
        saved = loader.from_pretrained(tmp_path)
        assert dict(saved(TEXTS, TEXTS, padding=True)) == dict(theirs()(TEXTS, TEXTS, padding=True))
        assert (saved.model_max_length, saved.mask_token) == (512, "[MASK]")


def test_a_masked_language_model_trains_as_with_transformers(tmp_path):
    def loss(tokenizer):
        collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.4)
        return train(tokenizer, tiny(transformers.BertForMaskedLM), tmp_path, collator)

    assert loss(ours()) == loss(theirs()) > 0


def test_the_padding_collator_follows_the_tokenizer_s_settings():
    mine, reference = ours("gpt2"), theirs.__wrapped__("gpt2")
    with pytest.raises(gm.GristmillError, match=r"tokenizer\.pad_token = tokenizer\.eos_token"):
        mine(TEXTS, padding=True)
    batches = []
    for tokenizer in mine, reference:
        assert tokenizer.all_special_ids == [50256]
        tokenizer.pad_token_id, tokenizer.padding_side = tokenizer.eos_token_id, "left"
        collator = transformers.DataCollatorWithPadding(tokenizer, pad_to_multiple_of=8)
        batches.append(plain(collator([tokenizer(text) for text in TEXTS])))
    assert batches[0] == batches[1]


@pytest.mark.parametrize(
    ("task", "model", "options"),
    [
        ("text-classification", "BertForSequenceClassification", {"batch_size": 2, "truncation": True}),
        ("fill-mask", "BertForMaskedLM", {}),
        ("token-classification", "BertForTokenClassification", {"aggregation_strategy": "first", "stride": 2}),
        ("zero-shot-classification", "BertForSequenceClassification", {"candidate_labels": ["a", "b"]}),
        ("text-generation", "BertLMHeadModel", {"max_new_tokens": 3, "do_sample": False}),
    ],
)
def test_a_pipeline_answers_as_with_transformers(task, model, options):
    network = tiny(getattr(transformers, model), is_decoder=task == "text-generation", label2id={"no": 0, "entails": 1})
    texts = ["Unaffable [MASK] in New York 😀", "a [MASK]."]
    answers = [
        transformers.pipeline(task, network, tokenizer=it)(texts, **options) for it in (ours(), copy.copy(theirs()))
    ]
    assert answers[0] == answers[1]


def test_datasets_maps_it_in_two_processes_and_finds_the_result_again(tmp_path):
    datasets.Dataset.from_dict({"text": TEXTS}).save_to_disk(tmp_path / "texts")

    def mapped(tokenizer):
        data = datasets.load_from_disk(tmp_path / "texts")
        return data.map(lambda batch: tokenizer(batch["text"]), batched=True, num_proc=2)

    used, fresh = ours(), gm.Tokenizer.from_pretrained(NAMES["bert"])
    used.pad(used(TEXTS, max_length=5))
    first = mapped(used)
    assert list(first["input_ids"]) == theirs()(TEXTS)["input_ids"]
    assert mapped(fresh).cache_files == first.cache_files
    fresh.truncation_side = "left"
    assert datasets.fingerprint.Hasher.hash(fresh) != datasets.fingerprint.Hasher.hash(used)


def test_an_existing_tokenizer_brings_its_added_tokens_and_settings():
    existing = copy.deepcopy(theirs())
    existing.add_tokens(["Covid", "new york"])
    existing.add_special_tokens({"extra_special_tokens": ["<ent>"], "bos_token": "<go>"})
    existing.padding_side, existing.model_max_length, existing.mask_token = "left", 9, None
    texts, options = ["<go>COVID in New York<ent>" * 3, "a"], {"padding": True, "truncation": True}
    before = gm.Tokenizer(existing).fingerprint
    wanted = dict(existing(texts, **options))
    mine = pickle.loads(pickle.dumps(gm.Tokenizer(existing)))
    assert (mine(texts, **options), len(mine), mine.fingerprint) == (wanted, len(existing), before)
    assert (mine.all_special_ids, mine.mask_token) == (existing.all_special_ids, None)
    library = existing.backend_tokenizer
    library.no_truncation()
    assert gm.Tokenizer(library)(texts, padding=True)["input_ids"] == [row.ids for row in library.encode_batch(texts)]


def test_tokens_added_later_count_and_leave_copies_alone():
    mine, reference = ours(), copy.deepcopy(theirs())
    untouched = copy.deepcopy(mine)
    for tokenizer in mine, reference:
        assert tokenizer.add_tokens(["Covid"]) + tokenizer.add_special_tokens({"pad_token": "<nothing>"}) == 2
    assert mine(["covid <nothing>", ""], padding=True) == dict(reference(["covid <nothing>", ""], padding=True))
    assert (len(mine), len(untouched), mine.name_or_path) == (30524, 30522, NAMES["bert"])
    with pytest.raises(gm.GristmillError, match="add_special_tokens"):
        mine.eos_token = "<end>"


def test_a_prefix_space_and_settings_can_be_given_on_loading():
    options = {"add_prefix_space": True, "model_max_length": 6, "truncation_side": "left"}
    call = {"is_split_into_words": True, "truncation": True, "return_offsets_mapping": True}
    inputs = [
        dict(loader.from_pretrained(NAMES["roberta"], **options)(["Some", "unaffable", "words"], **call))
        for loader in (gm.Tokenizer, transformers.AutoTokenizer)
    ]
    assert inputs[0] == inputs[1]
    with pytest.raises(gm.GristmillError, match="Did you mean padding_side"):
        gm.Tokenizer.from_pretrained(NAMES["bert"], pading_side="left")


def test_a_chat_template_is_saved_loaded_and_applied(tmp_path):
    tokenizer = ours()
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} {{ sep_token }}{% endfor %}"
    tokenizer.save_pretrained(tmp_path)
    chat = [{"role": "user", "content": "a"}]
    assert gm.Tokenizer.from_pretrained(tmp_path).apply_chat_template(chat)["input_ids"] == [1037, 102]


def test_what_cannot_be_taken_over_is_refused():
    class Shouting(transformers.BertTokenizer):
        def _encode_plus(self, text, **options):
            return super()._encode_plus(text + "!", **options)

    custom = tokenizers.Tokenizer(tokenizers.models.WordLevel())
    custom.normalizer = tokenizers.normalizers.Normalizer.custom(object())
    cases = {"does more": Shouting(), "cannot be saved": custom, "is_fast": object(), "from_pretrained": "gpt2"}
    for message, existing in cases.items():
        with pytest.raises(gm.GristmillError, match=message):
            gm.Tokenizer(existing)
    with pytest.raises(gm.GristmillError, match="depend on the language"):
        gm.Tokenizer(transformers.NllbTokenizer())("a", text_target="b")


def test_the_core_works_without_transformers():
    program = f"""
import sys
sys.modules["transformers"] = sys.modules["torch"] = None
import gristmill as gm
tokenizer = gm.Tokenizer.from_pretrained({NAMES["bert"]!r}, padding_side="left", pad_token="[MASK]")
inputs = tokenizer(["a", "a b"], ["c", "d"], padding=True, return_offsets_mapping=True)
print(tokenizer.decode(inputs.input_ids[0]), hasattr(tokenizer, "pad"))
tokenizer.pad
"""
    result = python("-c", program)
    assert result.stdout == "[MASK] [CLS] a [SEP] c [SEP] False\n"
    assert "no 'pad' of its own. This needs transformers" in result.stderr
