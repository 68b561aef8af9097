"""What S3 refuses, answered by a server on loopback in the words that S3 uses."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import PipelineError

s3fs = pytest.importorskip("s3fs")


@pytest.fixture
def s3(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, code = server.refusal
            body = f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": "hunter2",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
            "AWS_CONFIG_FILE": str(tmp_path / "none"),
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        ((404, "NoSuchBucket"), "bucket does not exist"),
        ((403, "InvalidAccessKeyId"), "access key is not known"),
        ((403, "SignatureDoesNotMatch"), "secret key is wrong"),
        ((403, "AccessDenied"), "access is denied"),
    ],
)
def test_a_refusal_names_its_cause(s3, refusal, cause):
    s3.refusal = refusal
    with pytest.raises(PipelineError, match=f"archive s3://pages/a: .*{cause}"):
        Archive("s3://pages/a")


def test_missing_credentials_are_named(s3, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(PipelineError, match="no credentials were found"):
        Archive("s3://pages/a")


def test_an_unknown_kind_of_store_is_named():
    with pytest.raises(PipelineError, match=r"archive s4://pages: .*s4"):
        Archive("s4://user:hunter2@pages")
