"""The real client, pointed at a fake Hub, with a made-up token and no way to any other address."""

import socket
import threading

import pytest
from huggingface_hub import constants

from gristmill.store import hub as uploading
from tests.hub.fake_hub import TOKEN, FakeHub


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path_factory):
    server, home = FakeHub(), tmp_path_factory.mktemp("hub-home")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    variables = {"HF_ENDPOINT": server.url, "HF_TOKEN": TOKEN, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1"}
    for name, value in (variables | {"no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    for name in "HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_DATASETS_CACHE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(uploading, "FIRST_WAIT", 0.001)
    resolve = socket.getaddrinfo

    def only_the_fake(host, port, *more, **options):
        assert (host, port) == ("127.0.0.1", server.server_port)
        return resolve(host, port, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_fake)
    yield server
    server.shutdown()
    server.server_close()
