"""Folders and S3 behave alike, and S3's refusals are told from its outages."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from support.experiments import until

from resladder.errors import StoreError
from resladder.store.backends import open_storage


@pytest.fixture(params=["folder", "s3"])
def storage(request):
    return open_storage("root" if request.param == "folder" else request.getfixturevalue("bucket"))


def test_reading_writing_listing_and_removing(storage):
    keys = ["a/b/1", "a/c d+é%20/2", "ab/3"]
    for key in keys:
        storage.write(key, key.encode())
    assert [storage.read(key).decode() for key in keys] == keys
    assert [entry.key for entry in storage.walk("a")] == keys[:2]
    assert storage.folders("a") == ["b", "c d+é%20"]
    assert (storage.entry("ab/3").size, storage.entry("ab")) == (4, None)
    with pytest.raises(FileExistsError):
        storage.create("ab/3", b"other")
    for key in keys[:2]:
        storage.unlink(key)
    assert [entry.key for entry in storage.walk()] == ["ab/3"]
    with pytest.raises(FileNotFoundError):
        storage.read(keys[0])
    with pytest.raises(FileNotFoundError):
        storage.download(keys[0], Path("copy"))


def test_of_several_who_replace_the_same_content_one_succeeds(storage):
    storage.write("name", b"old")

    def replace(content):
        with suppress(FileExistsError):
            storage.replace("name", content, expected=b"old")
            return content

    with ThreadPoolExecutor(8) as pool:
        winners = list(filter(None, pool.map(replace, [b"%d" % n for n in range(8)])))
    assert winners == [storage.read("name")]


def test_unlink_takes_one_file_and_never_a_folder(storage):
    for key in ("a/b/1", "a/c/2"):
        storage.write(key, b"")
    for key in ("a/b", "a/c/2", "a/absent"):
        storage.unlink(key)
    assert [entry.key for entry in storage.walk()] == ["a/b/1"]
    assert storage.folders("a") == ["b"]


@pytest.mark.parametrize("target", ["link", ".", "..", "../..", "image/below", "absent"])
def test_a_link_that_loops_or_leads_nowhere_is_listed_as_missing(target):
    storage = open_storage("root")
    storage.write("class/image", b"")
    Path("outside").touch()
    Path("root/class/link").symlink_to(target)
    entries = list(storage.walk())
    assert [entry.key for entry in entries] == ["class/image", "class/link"]
    assert entries[1].stamp == "missing"
    assert "image" not in storage.folders("class")


def test_a_listing_goes_past_one_page(bucket):
    storage, keys = open_storage(bucket), [f"many/{number:04}" for number in range(1010)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: storage.write(key, b""), keys))
    assert [entry.key for entry in storage.walk("many")] == keys


def test_wrong_keys_and_a_missing_bucket_are_bad_input(cli, tiny, bucket, monkeypatch):
    reply = cli("run", tiny, "--store", "s3://no-such-bucket")
    assert (reply.status, "'no-such-bucket' does not exist" in reply.err) == (2, True)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    reply = cli("run", tiny, "--store", bucket)
    assert (reply.status, "refused the credentials" in reply.err) == (2, True)
    assert "not-the-secret" not in reply.err


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_a_transfer_outlives_a_restart_of_the_server(minio, bucket, direction):
    storage, content = open_storage(bucket), bytes(range(256)) * 2**19
    Path("sent").write_bytes(content)
    if direction == "download":
        storage.upload("large", Path("sent"))
    answers = []
    storage.client.meta.events.register("after-call.s3", lambda **_: answers.append(True))

    with ThreadPoolExecutor(1) as pool:
        path = Path("sent" if direction == "upload" else "got")
        transfer = pool.submit(getattr(storage, direction), "large", path)
        until(lambda: answers)
        minio.kill()
        assert not transfer.done()
        minio.start()
        transfer.result()
    assert (storage.read("large") if direction == "upload" else path.read_bytes()) == content


@contextmanager
def served(handler, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        try:
            yield open_storage("s3://bucket")
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("statuses", "error"),
    [([409, 409, 200], None), ([409, 412], FileExistsError), ([409] * 6, StoreError)],
)
def test_a_conflict_on_a_conditional_write_is_tried_again(monkeypatch, statuses, error):
    left, codes = list(statuses), {409: "ConditionalRequestConflict", 412: "PreconditionFailed"}

    class Contended(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status = left.pop(0)
            body = f"<Error><Code>{codes[status]}</Code></Error>" if status in codes else ""
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body.encode())

    with served(Contended, monkeypatch) as s3, pytest.raises(error) if error else nullcontext():
        s3.create("key", b"content")
    assert left == []


def test_removing_an_absent_key_works_where_that_is_answered_with_404(monkeypatch):
    asked = []

    class Google(BaseHTTPRequestHandler):
        def do_DELETE(self):
            asked.append(self.path)
            self.send_response(404)
            self.end_headers()
            self.wfile.write(b"<Error><Code>NoSuchKey</Code></Error>")

    with served(Google, monkeypatch) as storage:
        storage.unlink("absent")
    assert asked == ["/bucket/absent"]


def test_no_request_carries_the_newer_checksums(monkeypatch):
    """Many S3-compatible stores answer those with 501."""
    received = []

    class Strict(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            is_modern = any("checksum" in name.lower() for name in self.headers)
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(501 if is_modern else 200)
            self.send_header("Content-Length", "0")
            self.send_header("Connection", "close")
            self.end_headers()

    with served(Strict, monkeypatch) as storage:
        Path("file").write_bytes(b"three")
        storage.write("1", b"one")
        storage.create("2", b"two")
        storage.upload("3", Path("file"))
    assert received == [b"one", b"two", b"three"]
