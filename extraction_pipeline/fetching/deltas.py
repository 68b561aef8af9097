"""Stores a page as a delta from an archived copy when little differs, such as only its tokens."""

import hashlib

import zstandard

from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import PipelineError

MIN_PAGE_BYTES = 2048
MAX_DELTA_BYTES = 4096  # a visit's manifest holds them all, and is held in memory


def put_body(archive: Archive, body: bytes, base: str) -> tuple[str, str, bytes]:
    """Archive a body, or make a delta from the archived page `base` if that is small enough.

    Return the body's digest, the base and the delta. The last two are empty for a whole page.
    """
    if not base or len(body) < MIN_PAGE_BYTES:
        return archive.put_page(body), "", b""
    digest = hashlib.sha256(body).hexdigest()
    if archive.has_page(digest):
        return digest, "", b""
    try:
        delta = _delta(archive.get_page(base), body)
    except PipelineError:  # it was pruned or damaged
        delta = b""
    if 0 < len(delta) <= min(MAX_DELTA_BYTES, len(body) // 8):
        # A copy, since the compressor's result keeps a buffer of the whole page's size.
        return digest, base, bytes(memoryview(delta))
    return archive.put_page(body), "", b""


def apply_delta(base: bytes, delta: bytes) -> bytes:
    """Rebuild a page's body from its base and its delta, which may be empty."""
    return zstandard.ZstdDecompressor(_dictionary(base)).decompress(delta) if delta else base


def _delta(base: bytes, body: bytes) -> bytes:
    # The window must reach back over both pages, and the table must index all of the base.
    window = max(10, (len(base) + len(body)).bit_length())
    parameters = zstandard.ZstdCompressionParameters.from_level(
        1, window_log=window, hash_log=max(12, window - 4), write_checksum=1
    )
    compressor = zstandard.ZstdCompressor(
        dict_data=_dictionary(base), compression_params=parameters
    )
    return compressor.compress(body)


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
