import json
import os
import resource
import signal
import socket

import pytest

import gristmill as gm
from gristmill.store.folder import Folder
from tests.support import Calls, command, files_in, start, wait_until


def assert_refused(done, *words):
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert len(done.stderr.splitlines()) <= 5
    assert all(str(word) in done.stderr for word in words), done.stderr


def test_a_missing_path_leaves_no_folder(tmp_path, out):
    assert_refused(command("build", tmp_path / "absent.txt", out), "absent.txt", "Check the path")
    assert not out.exists()


def test_invalid_utf8_names_the_file_the_line_and_the_option(tmp_path, out):
    (tmp_path / "old.txt").write_bytes("fine\ncafé\n".encode("cp1252"))
    assert_refused(command("build", tmp_path / "old.txt", out), "old.txt:2", "encoding=")
    assert gm.read(tmp_path / "old.txt", encoding="cp1252").build(out)[1] == {"text": "café"}


def test_no_network(source, out, tmp_path):
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{unanswering.getsockname()[1]}", "HF_HOME": str(tmp_path / "hf")}
        done = command("build", source, out, "--tokenizer", "some/model", env={**os.environ, **hub})
    assert_refused(done, "some/model", "network")


def test_an_unknown_tokenizer(source, out, tmp_path):
    assert_refused(command("build", source, out, "--tokenizer", tmp_path / "tokeniser.json"), "tokeniser.json")


def test_a_folder_with_other_files_is_left_alone(source, out):
    out.mkdir()
    (out / "thesis.tex").write_text("years of work")
    assert_refused(command("build", source, out), "thesis.tex", "empty folder")
    assert files_in(out) == ["thesis.tex"]


def test_a_second_build_into_the_same_folder(source, out):
    with Folder.hold(out):
        assert_refused(command("build", source, out), "Another build")


def test_a_full_disk_keeps_the_dataset_before(source, out):
    gm.read(source).build(out)
    (source / "big.txt").write_text("x" * 200_000)
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))  # noqa: E731
    assert_refused(command("build", source, out, preexec_fn=limit), "Free some space")
    assert len(list(gm.open(out))) == 50
    assert len(gm.read(source).build(out)) == 51


def test_a_newer_format_is_neither_opened_nor_overwritten(source, out):
    manifest = gm.read(source).build(out).path / "gristmill.json"
    manifest.write_text(newer := json.dumps({**json.loads(manifest.read_text()), "format": 99}))
    assert_refused(command("info", out), "version 99", "Upgrade")
    with pytest.raises(gm.GristmillError, match="Upgrade"):
        gm.read(source).build(out)
    assert manifest.read_text() == newer


@pytest.mark.parametrize("damage", [lambda text: text[:100], lambda text: text.replace('"rows": 50', '"rows": 51')])
def test_a_damaged_manifest_is_rebuilt_from_its_shards(source, out, capsys, damage):
    manifest = gm.read(source).build(out).path / "gristmill.json"
    manifest.write_text(damage(manifest.read_text()))
    with pytest.raises(gm.GristmillError, match=r"damaged.*Run the build again"):
        gm.open(out)
    assert len(gm.read(source).build(out)) == 50
    assert "reused 1 of 1" in capsys.readouterr().err


def test_a_cut_shard_is_refused_on_opening(source, out):
    (shard,) = (gm.read(source).build(out).path / "shards").iterdir()
    os.truncate(shard, 512)
    assert_refused(command("head", out), shard.name, "Run the build again")
    assert_refused(command("verify", out), shard.name)


def test_ctrl_c_stops_a_step_that_would_never_end(tmp_path, out):
    calls = Calls(tmp_path)
    script = f"""
import time, gristmill as gm
def stuck(row):
    print(file=open({calls.log!r}, "a"), flush=True)
    time.sleep(3600)
gm.from_data(["a", "b"]).map(stuck).build({str(out)!r})
"""
    process = start("-c", script, start_new_session=True)
    wait_until(calls.peek)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate()[1].count("KeyboardInterrupt") == 1
    with pytest.raises(gm.GristmillError, match=r"unfinished.*resumes"):
        gm.open(out)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: data.build(workers=-1), "workers must be"),
        (lambda data: data.build(on_error="ignore"), "'raise', 'skip'"),
        (lambda data: data.build("s3://bucket/x"), "not at a URL"),
        (lambda data: data.map("clean"), "takes a function"),
        (lambda data: data.select("txet").build(), "no column 'txet'.*'text'"),
        (lambda data: data.map(lambda row: {}, depends_on="absent.cfg").build(), "absent.cfg"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(gm.GristmillError, match=message):
        call(gm.from_data(["a"]))
