"""A case whose file is fetched on first use, from a server on loopback."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from glmmbench.model.cases import download
from glmmbench.model.cases.case import load_case
from glmmbench.model.cases.download import DataUnavailable

from catalogue import data_path

CONTENT = data_path("gopher").read_bytes()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests += 1
        if server.behaviour == "silent":
            server.over.wait()
            return
        self.send_response(404 if server.behaviour == "absent" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"altered": CONTENT[::-1], "cut short": CONTENT[:99]}.get(server.behaviour, CONTENT))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.delenv("GLMMBENCH_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.behaviour, server.over = 0, "well", threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/counts.csv"
        (tmp_path / "case.toml").write_text(
            f'data = "counts.csv"\nmodel.formula = "shells ~ prev"\n'
            f'download = {{ url = "{server.url}", sha256 = "{hashlib.sha256(CONTENT).hexdigest()}" }}'
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


def rows(folder):
    return len(load_case(folder).table)


def test_the_file_is_fetched_on_first_use_and_then_cached(server, tmp_path):
    assert (load_case(tmp_path).headline, server.requests) == ("headline", 0)
    assert (rows(tmp_path), rows(tmp_path), server.requests) == (30, 30, 1)
    (cached,) = tmp_path.glob("cache/**/counts.csv")
    cached.write_text("damaged")
    assert (rows(tmp_path), server.requests) == (30, 2)


def test_the_named_folder_comes_first_and_is_checked_too(server, tmp_path, monkeypatch):
    monkeypatch.setenv("GLMMBENCH_DATA", str(tmp_path))
    (tmp_path / "counts.csv").write_bytes(CONTENT)
    assert rows(tmp_path) == 30
    (tmp_path / "counts.csv").write_bytes(CONTENT + b"\n")
    with pytest.raises(DataUnavailable, match="damaged or another version"):
        rows(tmp_path)
    assert server.requests == 0


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [("absent", "answered 404"), ("altered", "wrong SHA-256"), ("cut short", "connection"), ("silent", "connection")],
)
def test_a_failed_download_says_where_to_get_the_file_and_keeps_nothing(
    behaviour, cause, server, tmp_path, monkeypatch
):
    server.behaviour = behaviour
    if behaviour == "silent":
        monkeypatch.setattr(download, "SECONDS_OF_SILENCE", 0.2)
    with pytest.raises(DataUnavailable, match=f"{cause}.*Get it from {server.url} and set GLMMBENCH_DATA"):
        rows(tmp_path)
    assert not list(tmp_path.glob("cache/**/counts.csv"))


def test_a_name_lookup_that_hangs_is_given_up(server, tmp_path, monkeypatch):
    def hang(*_, **__):
        server.over.wait()
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", hang)
    monkeypatch.setattr(download, "SECONDS_OF_SILENCE", 0.2)
    with pytest.raises(DataUnavailable, match="no connection"):
        rows(tmp_path)
