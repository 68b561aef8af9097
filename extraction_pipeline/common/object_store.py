"""Read and write an archive's files in an object store such as S3, through fsspec.

`Archive` uses this in place of `LocalFiles` when its location is a URL such as "s3://bucket/data".
Every upload is atomic and durable by itself. Errors are put in plain words, with what to check.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from extraction_pipeline.errors import PipelineError

_CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
_SERVER = "Check the network, and FSSPEC_S3_ENDPOINT_URL if you set it."
# By S3's error code, or the name of the client's exception.
CAUSES = {
    "NoSuchBucket": "its bucket does not exist. Create it, or correct EXTRACTION_ARCHIVE.",
    "InvalidBucketName": "its bucket's name is not valid. Correct EXTRACTION_ARCHIVE.",
    "ParamValidationError": "its bucket's name is not valid. Correct EXTRACTION_ARCHIVE.",
    "NoCredentialsError": f"no credentials were found. {_CREDENTIALS}",
    "PartialCredentialsError": f"half of the credentials are missing. {_CREDENTIALS}",
    "InvalidAccessKeyId": f"the credentials' access key is not known there. {_CREDENTIALS}",
    "SignatureDoesNotMatch": f"the credentials' secret key is wrong. {_CREDENTIALS}",
    "ExpiredToken": "the credentials have expired. Renew AWS_SESSION_TOKEN.",
    "AccessDenied": "access is denied. These credentials must list, read, write and delete there.",
    "403": f"access is denied. {_CREDENTIALS}",
    "PermanentRedirect": "its bucket is in another region. Set AWS_DEFAULT_REGION.",
    "RequestTimeTooSkewed": "this machine's clock is wrong. Set it.",
    "EndpointConnectionError": f"its server cannot be reached. {_SERVER}",
    "ConnectTimeoutError": f"its server does not answer. {_SERVER}",
    "ImportError": "its client is not installed. For S3, install extraction-pipeline[cluster].",
}


class RemoteFiles:
    """Read and write files below an fsspec URL, with the same methods as `LocalFiles`."""

    def __init__(self, location: str, shown: str) -> None:
        self._location, self._shown = location, shown

    def read(self, path: str) -> bytes:
        """Return a file's bytes, or raise FileNotFoundError."""
        with self._store() as store:
            return bytes(store.cat_file(self._url(path)))

    def exists(self, path: str) -> bool:
        """Return True if the file or folder exists."""
        with self._store() as store:
            return bool(store.exists(self._url(path)))

    def names(self, folder: str) -> list[str]:
        """Return the names directly inside a folder."""
        with self._store() as store:
            paths = store.ls(self._url(folder), detail=False)
        return [path.rstrip("/").rpartition("/")[2] for path in paths]

    def walk(self, folder: str) -> list[str]:
        """Return the paths of all files below a folder."""
        with self._store() as store:
            root = store._strip_protocol(self._location)
            return [path.removeprefix(f"{root}/") for path in store.find(self._url(folder))]

    def write(self, path: str, content: bytes, *, durable: bool) -> None:
        """Upload a file. It is durable at once, whatever `durable` says."""
        with self._store() as store:
            store.pipe_file(self._url(path), content)

    def sync(self) -> None:
        """Do nothing, because every upload is already durable."""

    def move(self, path: str, target: str) -> None:
        """Copy a file to the target, then delete the original."""
        with self._store() as store:
            store.cp_file(self._url(path), self._url(target))
            store.rm_file(self._url(path))

    def delete(self, path: str) -> None:
        """Delete a file if it exists."""
        with suppress(FileNotFoundError), self._store() as store:
            store.rm_file(self._url(path))

    def delete_folder(self, folder: str) -> None:
        """Delete a folder and its contents, if it exists."""
        with suppress(FileNotFoundError), self._store() as store:
            store.rm(self._url(folder), recursive=True)

    def _url(self, path: str) -> str:
        return f"{self._location}/{path}"

    @contextmanager
    def _store(self) -> Iterator[Any]:
        """Yield the file system, and turn its errors into messages that omit the password."""
        try:
            yield self._file_system
        except Exception as error:  # each store's client has exceptions of its own
            cause = _cause_of(error)
            # A missing file is the caller's to handle. A missing bucket raises the same error, but
            # has a known cause.
            if isinstance(error, FileNotFoundError) and not cause:
                raise
            said = cause or f"{str(error).replace(self._location, self._shown)}."
            raise PipelineError(f"Cannot use the archive {self._shown}: {said}") from None

    @cached_property
    def _file_system(self) -> Any:
        import fsspec

        # Without this, each read begins with a HEAD request, whose refusal does not say why.
        options = {"max_concurrency": 1} if self._location.startswith("s3") else {}
        # Other machines write here too, so a remembered listing would go stale.
        return fsspec.url_to_fs(self._location, use_listings_cache=False, **options)[0]


def _cause_of(error: BaseException | None) -> str:
    """Return the explanation in `CAUSES` for an error or one of its causes, or an empty string."""
    while error:
        response = getattr(error, "response", None)
        code = response.get("Error", {}).get("Code") if isinstance(response, dict) else ""
        if cause := CAUSES.get(code) or CAUSES.get(type(error).__name__):
            return cause
        error = error.__cause__
    return ""
