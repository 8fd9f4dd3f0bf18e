import http.server
import json
import os
import pickle
import socket
import subprocess
import sys
import threading

import pytest

from gristmill import GristmillError
from gristmill.tokenizer import Tokenizer
from tests.tokenizer.reference import BERT, assert_same_ids, library_of, load, tricky_texts
from tests.tokenizer.variants import VARIANTS

LOAD = """
import sys
from gristmill import GristmillError, Tokenizer
try:
    print(Tokenizer.from_pretrained(sys.argv[1]).fingerprint)
except GristmillError as error:
    print(error)
"""


def load_elsewhere(name, **environment):
    command = [sys.executable, "-c", LOAD, name]
    environment = {**os.environ, "NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture
def empty_hub():
    """A Hub on the loopback interface that has no repositories. Gives its address and the requests that it got."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

        do_GET = do_HEAD

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def write_vocabulary(path, ours):
    vocabulary = library_of(ours).get_vocab()
    path.write_text("".join(token + "\n" for token in sorted(vocabulary, key=vocabulary.get)), encoding="utf-8")


def test_a_second_load_needs_no_network(empty_hub):
    address, requests = empty_hub
    fingerprint = load(BERT).fingerprint
    assert load_elsewhere(BERT, HF_ENDPOINT=address) == fingerprint
    assert not [path for path in requests if BERT in path]


def test_an_unknown_name_is_told_from_a_missing_network(empty_hub, tmp_path):
    assert "Found no tokenizer 'a/b'" in load_elsewhere("a/b", HF_ENDPOINT=empty_hub[0], HF_HOME=str(tmp_path))
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        assert "Check the network" in load_elsewhere("a/b", HF_ENDPOINT=address, HF_HOME=str(tmp_path))


def test_a_file_and_a_folder_load_like_the_hub_name(tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.loads(load(BERT).to_json())["tokenizer_json"], encoding="utf-8")
    for path in tmp_path, str(tmp_path / "tokenizer.json"):
        assert Tokenizer.from_pretrained(path).fingerprint == load(BERT).fingerprint


@pytest.mark.parametrize("name", ["bert", "bert-cased"])
def test_a_bare_vocab_txt_gives_the_ids_of_its_tokenizer_json(tmp_path, name):
    original = VARIANTS[name]()
    write_vocabulary(tmp_path / "vocab.txt", original)
    ours = Tokenizer.from_pretrained(tmp_path / "vocab.txt")
    assert_same_ids(ours, tricky_texts(original, 500), library_of(original))


def test_a_folder_s_config_and_added_tokens_count(tmp_path):
    write_vocabulary(tmp_path / "vocab.txt", load(BERT))
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false, "pad_token": {"content": "[unused0]"}}')
    (tmp_path / "added_tokens.json").write_text('{"<new>": 30522}')
    ours = Tokenizer.from_pretrained(tmp_path)
    assert (ours.encode_batch("Hi <new>").tolist(), ours.pad_token_id) == ([[101, 100, 30522, 102]], 1)


def test_do_lower_case_overrides_the_file():
    ours = Tokenizer.from_pretrained(BERT, do_lower_case=False)
    assert ours.decode(ours.encode_batch("Hi there")[0]) == "[CLS] [UNK] there [SEP]"
    assert ours.fingerprint != load(BERT).fingerprint
    with pytest.raises(GristmillError, match="do_lower_case applies to BERT"):
        Tokenizer.from_pretrained("openai-community/gpt2", do_lower_case=True)


@pytest.mark.parametrize(
    ("file", "content", "given", "message"),
    [
        ("other", b"", "", "has no tokenizer.json or vocab.txt"),
        ("other", b"", "missing/tokenizer.json", "There is no tokenizer at"),
        ("tokenizer.json", b'{"model": ', "", "holds no valid tokenizer.json"),
        ("spiece.model", b"\xff\xfe\x80", "spiece.model", "Cannot read"),
        ("vocab.txt", b"a\nb\n", "", r"lacks \[UNK\], \[SEP\], \[CLS\]"),
    ],
)
def test_a_bad_path_is_explained(tmp_path, file, content, given, message):
    (tmp_path / file).write_bytes(content)
    with pytest.raises(GristmillError, match=message):
        Tokenizer.from_pretrained(tmp_path / given)


def test_json_and_pickle_restore_it_and_do_not_change_with_use():
    ours = Tokenizer.from_pretrained(BERT)
    pickled = pickle.dumps(ours)
    wanted = ours.encode_batch("Some text").tolist()
    for restored in pickle.loads(pickled), Tokenizer.from_json(ours.to_json()):
        assert restored.encode_batch("Some text").tolist() == wanted
        assert (restored.name_or_path, restored.fingerprint) == (BERT, ours.fingerprint)
        assert pickle.dumps(restored) == pickled == pickle.dumps(ours)
    with pytest.raises(GristmillError, match="did not come from"):
        Tokenizer.from_json(library_of(ours).to_str())


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        (BERT, (30522, 0, 100, 102, None)),
        ("sentence-transformers/all-mpnet-base-v2", (30527, 1, 104, 2, 2)),
        ("openai-community/gpt2", (50257, None, 50256, None, 50256)),
        ("FacebookAI/roberta-base", (50265, 1, 3, 2, 2)),
        ("google-t5/t5-small", (32100, 0, 2, None, 1)),
    ],
)
def test_the_size_and_special_tokens_are_those_of_transformers(name, wanted):
    ours = load(name)
    assert (len(ours), ours.pad_token_id, ours.unk_token_id, ours.sep_token_id, ours.eos_token_id) == wanted
