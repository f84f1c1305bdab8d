"""`peerbeat fetch`, against a server on this machine."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from inputs.helpers import (
    run_command,
)
from inputs.markets import (
    FIRMS,
    PANEL,
    encode_csv,
    write_files,
)

from peerbeat.inputs import files

SERVED = {"usdata.csv": encode_csv(PANEL), "usfirms.csv": encode_csv(FIRMS, "cp1252")}


class Host(BaseHTTPRequestHandler):
    """Serves the panel well. The path's first part says what goes wrong with the firm list."""

    def do_GET(self):
        _, fault, name = self.path.split("/")
        fault = fault if name == "usfirms.csv" else "none"
        if fault == "absent" or "Chrome/" not in self.headers["User-Agent"] or not self.headers["Accept"]:
            return self.send_error(404)
        bodies = {"page": b"\n<!DOCTYPE html><p>Log in", "words": b"Too many requests", "empty": b""}
        body = bodies.get(fault, SERVED[name])
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + 100 * (fault in ("cut", "stalled"))))
        self.end_headers()
        self.wfile.write(body)
        if fault == "stalled":
            self.rfile.read(1)  # until the client gives up

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def read_contents(directory):
    return {path.name: path.is_file() and path.read_bytes() for path in directory.glob("[!.]*")}


def test_both_files_arrive_unchanged(host, tmp_path):
    status, _, err = run_command("fetch", "--data", tmp_path / "new", "--url", f"{host}/none")
    assert (status, err) == (0, "")
    assert read_contents(tmp_path / "new") == SERVED


@pytest.mark.parametrize(
    "fault, phrase",
    [
        ("absent", "404"),
        ("page", "web page"),
        ("words", "did not send the course data"),
        ("empty", "no column `empresa`"),
        ("cut", "closed before the end"),
        ("stalled", "timed out"),
    ],
)
def test_a_failed_download_leaves_the_directory_as_it_was(fault, phrase, host, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "TIMEOUT_SECONDS", 1 if fault == "stalled" else 30)
    write_files(tmp_path, {"usdata.csv": "mine"})
    status, _, err = run_command("fetch", "--data", tmp_path, "--url", f"{host}/{fault}/", "--force")
    assert status == 2
    assert phrase in err
    assert read_contents(tmp_path) == {"usdata.csv": b"mine"}


def test_files_are_replaced_only_when_asked(host, tmp_path):
    command = ["fetch", "--data", write_files(tmp_path, {"usfirms.csv": "mine"}), "--url", f"{host}/none"]
    status, _, err = run_command(*command)
    assert (status, read_contents(tmp_path)) == (2, {"usfirms.csv": b"mine"})
    assert "--force" in err
    assert run_command(*command, "--force")[0] == 0
    assert read_contents(tmp_path) == SERVED


def test_the_panel_is_put_back_if_the_list_cannot_be_saved(host, tmp_path):
    (write_files(tmp_path, {"usdata.csv": "mine"}) / "usfirms.csv").mkdir()
    assert run_command("fetch", "--data", tmp_path, "--url", f"{host}/none", "--force")[0] == 2
    assert read_contents(tmp_path) == {"usdata.csv": b"mine", "usfirms.csv": False}


def test_git_ignores_the_downloads_in_any_directory(host, tmp_path):
    subprocess.run(["git", "init", "--quiet", write_files(tmp_path, {"notes.txt": "mine"})], check=True)
    assert run_command("fetch", "--data", tmp_path / "raw", "--url", f"{host}/none")[0] == 0
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b"?? notes.txt\n"
