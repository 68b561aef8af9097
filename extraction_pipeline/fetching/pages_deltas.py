"""Write a page as its difference from an archived copy, and rebuild it from that."""

import zstandard

MAX_DELTA_BYTES = 4096  # a visit's manifest holds them all, and is held in memory


def small_delta(base: bytes, body: bytes) -> bytes:
    """Return the delta that turns `base` into `body`, or nothing if that is not much smaller."""
    delta = _delta(base, body)
    # A copy, since the compressor's result keeps a buffer of the whole page's size.
    return bytes(memoryview(delta)) if len(delta) <= min(MAX_DELTA_BYTES, len(body) // 8) else b""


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
