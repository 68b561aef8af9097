"""Define the records that the stages hand to one another, and compact containers for them.

Reading a page gives a `Reading`, which has a `Record` for each item on the page:

    Record("https://shop.example/kettles", {"name": "Steel", "price": "24.90"})

A million records take 600 MB as objects. So a long table is "packed": it is compressed in batches,
which take 20 MB in all, and a stage that only passes it on never unpacks it.

Wherever the pipeline's types say `list[Record]`, a long table is really a `PackedRecords`, since
msgspec can save only a declared list. It has a length, and can be iterated and sliced forwards. To
sort or edit such records, copy them first with `list(records)`.
"""

import gc
import hashlib
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from itertools import chain, islice, repeat
from typing import Any, Generic, Literal, TypeVar, cast

import msgspec
import zstandard
from msgspec import Struct, field

# Field name to canonical value, which is plain JSON and compares with `==`: a price is a string
# such as "24.90" beside `<field>_currency`, and a date is ISO text. None means known to be absent;
# a field that was not extracted is left out.
Values = dict[str, Any]
Columns = dict[str, list[Any]]  # the values of many records, by field name

# Fields of these names hold a record's own address.
LINK_NAMES = ("url", "link")

Method = Literal["selectors", "preset", "model", "context"]


class Evidence(Struct, frozen=True, array_like=True, gc=False):
    """Record how one value was read, and how the page shows it."""

    method: Method
    snippet: str = ""  # the value as the page has it, at most 200 characters
    note: str = ""  # such as the locators that agreed, or a disagreement that was overruled
    url: str = ""  # set when it is not the record's own page
    # For a preset's amount, a digest of its element's path in the page. Comparing it between pages
    # or visits shows whether the amount was read from the same place.
    place: int = 0


class Record(Struct, gc=False):
    """Hold one record's values, with its page, its evidence and its key."""

    url: str  # the page, as listed or linked
    values: Values
    evidence: dict[str, Evidence] = field(default_factory=dict)
    key: str = ""  # the normalized identity, set by sanitizing
    # For `compare`, what a preset read that has no column: mpn, condition, gtin and brand.
    # An empty text means known to be absent.
    traits: dict[str, str] | None = None


class Rejection(Struct, frozen=True):
    """Record a value or a record that was dropped, and why."""

    url: str
    path: str  # such as "offers[2].price"; empty for a whole record
    value: str  # the dropped value itself, as text
    reason: str


class Reading(Struct):
    """Hold the records that one page gave, and what could not be read."""

    url: str
    records: list[Record] = field(default_factory=list)
    # True if these are all of the page's records, even if there are none. Only then may a stored
    # record that is missing here be removed.
    whole: bool = False
    # Fields that could not be extracted, each with the cause and what the user can do.
    unread: dict[str, str] = field(default_factory=dict)
    rejections: list[Rejection] = field(default_factory=list)
    problem: str = ""  # why the page is not whole
    # When a sale in a feed starts or ends, so the same bytes give other values.
    expires: datetime | None = None


class Repair(Struct, frozen=True):
    """Record one field's selectors and values, before and after a repair."""

    field: str  # the field's name
    url: str
    why: str  # what was wrong, in words for the user
    how: str  # how the new selectors were found, likewise
    selectors_before: list[str]
    selectors_after: list[str]
    values_before: list[Any]
    values_after: list[Any]


class LlmCall(Struct, frozen=True):
    """Record one call to a model, with its tokens, its cost and any error."""

    id: str  # a random id
    called_at: datetime
    url: str
    model: str  # the model's name
    purpose: Literal["extract", "audit", "selector", "describe", "alert"]
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # US dollars, where the model's price is known
    cached: bool = False
    error: str = ""  # the error's message, if the call failed


BATCH = 10_000  # items per batch; a table with more records is packed
BATCH_CELLS = 100_000  # cells per batch, so a wide table has fewer rows in each
BATCH_BYTES = 2_000_000  # bytes per batch, so a table of long texts has fewer rows in each
FIRST_BATCH = 20  # records in the first batch, since many callers look only at the first few
# The `url` of the placeholder record that carries the packed records in a saved file.
_CARRIER = "packed:"

T = TypeVar("T")


class _Line(Struct, array_like=True, omit_defaults=True, gc=False):
    """Give a record the form that it has in a snapshot's file, where the key comes first."""

    key: str
    url: str
    values: Values
    evidence: dict[str, Evidence]
    traits: dict[str, str] | None = None


_encoder = msgspec.json.Encoder()
_decoder_of = cache(msgspec.json.Decoder)


class Packed(Sequence[T], Generic[T]):
    """Hold items as compressed JSON Lines, except for the last batch.

    Compressed items are decoded anew on each read, so changes made to them are not kept.
    """

    def __init__(self, kind: Any, items: Iterable[T] = (), columns: int = 1) -> None:
        self.frames: list[bytes] = []  # zstd frames, each with one batch
        self._kind, self._size = kind, batch_size(columns)
        self._count = 0  # the number of items in the frames
        self._last: list[T] = []
        self.extend(items)

    def append(self, item: T) -> None:
        """Add an item at the end."""
        if len(self._last) >= self._size:
            self._add_frame(_encoder.encode_lines(self._last), len(self._last))
            self._last = []
        self._last.append(item)

    def extend(self, items: Iterable[T]) -> None:
        """Add items at the end."""
        rest = iter(items)
        for item in rest:
            self.append(item)
            self._last += islice(rest, self._size - len(self._last))

    def batches(self) -> Iterator[list[T]]:
        """Yield the items, one unpacked batch at a time."""
        for frame in self.frames:
            yield self._decoded(zstandard.decompress(frame))
        if self._last:
            yield self._last

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.batches())

    def __len__(self) -> int:
        return self._count + len(self._last)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(islice(self, *index.indices(len(self))))
        return next(islice(self, range(len(self))[index], None))

    def _add_frame(self, lines: bytes, count: int) -> None:
        # The result of `compress` keeps a buffer as large as its input.
        self.frames.append(bytes(memoryview(zstandard.compress(lines, level=1))))
        self._count += count

    def _decoded(self, lines: bytes) -> list[T]:
        return cast(list[T], _decoder_of(self._kind).decode_lines(lines))


class PackedRecords(Packed[Record]):
    """Hold records, all of them compressed, as the lines that a snapshot's file has."""

    def __init__(self) -> None:
        super().__init__(_Line)
        self.digest = ""  # a hash of all the lines
        # The fingerprint of the schema under which the records were validated, keyed and
        # deduplicated. Empty if they have not been.
        self.finished_for = ""

    @classmethod
    def of(cls, records: Iterable[Record]) -> "PackedRecords":
        """Compress records, unless they are compressed already."""
        if isinstance(records, PackedRecords):
            return records
        return cls._of_items(records, _as_lines)

    @classmethod
    def of_columns(
        cls, url: str, keys: list[str], columns: Columns, evidence: Iterable[dict[str, Evidence]]
    ) -> "PackedRecords":
        """Compress one page's records from their columns. A value that is UNSET is left out.

        The result is the same as that of `of`. But a struct is encoded just like a dict, and is
        several times quicker to make.
        """
        names = {f"column{number}": name for number, name in enumerate(columns)}
        try:
            make_row: Any = msgspec.defstruct("Row", list(names), rename=names, gc=False)
        except ValueError:  # A struct's field cannot have a quote or a backslash in its name.

            def make_row(*cells: Any) -> Values:
                pairs = zip(columns, cells, strict=True)
                return {name: cell for name, cell in pairs if cell is not msgspec.UNSET}

        lines = map(_Line, keys, repeat(url), map(make_row, *columns.values()), evidence)
        return cls._of_items(lines, _encoder.encode_lines)

    @classmethod
    def of_lines(cls, lines: Iterable[bytes]) -> "PackedRecords":
        """Compress records that are encoded already, each as a line without its end."""
        return cls._of_items(lines, lambda batch: b"\n".join([*batch, b""]))

    @classmethod
    def _of_items(cls, items: Iterable[T], encode: Callable[[list[T]], bytes]) -> "PackedRecords":
        packed = cls()
        digest = hashlib.sha256()
        rest = iter(items)
        size = FIRST_BATCH
        while batch := list(islice(rest, size)):
            text = encode(batch)
            digest.update(text)
            packed._add_frame(text, len(batch))
            size = max(1, min(BATCH, BATCH_BYTES * len(batch) // len(text)))
        packed.digest = digest.hexdigest()[:32]
        return packed

    def append(self, item: Record) -> None:
        """Refuse, since the digest and the stored form would not cover the further record."""
        raise TypeError("Packed records cannot be changed. Copy them with `list` first.")

    def __add__(self, other: list[Record]) -> list[Record]:
        return [*self, *other] if other else self.as_list()

    def as_list(self) -> list[Record]:
        """Return this object typed as a list, without unpacking it. Callers must only read it."""
        return cast(list[Record], self)

    def stored_form(self) -> list[Record]:
        """Return one placeholder record with the compressed data, for the archive to save."""
        stored = {"frames": self.frames, "count": self._count, "digest": self.digest}
        return [Record(_CARRIER, stored, key=self.finished_for)]

    def _decoded(self, lines: bytes) -> list[Record]:
        return decode_records(lines)


class RecordMap(MutableMapping[str, Record]):
    """Map keys to records that are kept as JSON, in a third of the memory.

    Each lookup decodes a new copy, so changes made to it are not kept.
    """

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._lines: dict[str, str] = {}
        self.update((record.key, record) for record in records)

    def __setitem__(self, key: str, record: Record) -> None:
        self._lines[key] = _as_lines([record]).decode()

    def __getitem__(self, key: str) -> Record:
        return decode_records(self._lines[key])[0]

    def __delitem__(self, key: str) -> None:
        del self._lines[key]

    def __contains__(self, key: object) -> bool:
        return key in self._lines

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)


def batch_size(columns: int) -> int:
    """Return how many rows of this width are unpacked at a time."""
    return max(1, min(BATCH, BATCH_CELLS // max(columns, 1)))


def batches_of(records: Iterable[Record], columns: int) -> Iterator[list[Record]]:
    """Yield records of this width in lists that are small enough to hold in memory."""
    rest = iter(records)
    while batch := list(islice(rest, batch_size(columns))):
        yield batch


def lines_of_frame(frame: bytes) -> list[bytes]:
    """Return the lines in one of the `frames` of packed records, without decoding them."""
    return zstandard.decompress(frame).split(b"\n")[:-1]


def decode_records(lines: bytes | str) -> list[Record]:
    """Decode lines of a snapshot's file."""
    read = _decoder_of(_Line).decode_lines(lines)
    return [Record(each.url, each.values, each.evidence, each.key, each.traits) for each in read]


def packed_if_long(records: Iterable[Record]) -> list[Record]:
    """Return the records packed if there is more than one batch of them, or else as a list."""
    if isinstance(records, PackedRecords):
        return records.as_list()
    rest = iter(records)
    first = list(islice(rest, 1))
    size = batch_size(len(first[0].values)) if first else 0
    first += islice(rest, size)
    return first if len(first) <= size else PackedRecords.of(chain(first, rest)).as_list()


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """Pause the garbage collector, which would scan a long table's lists again and again."""
    was_enabled = gc.isenabled()
    if was_enabled:  # if not, another thread has paused it and will resume it
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def from_stored_form(records: list[Record]) -> list[Record]:
    """Undo `stored_form`, after a list of records was loaded."""
    if isinstance(records, PackedRecords) or len(records) != 1 or records[0].url != _CARRIER:
        return records
    stored, packed = records[0].values, PackedRecords()
    packed.frames = msgspec.convert(stored["frames"], list[bytes])
    packed._count, packed.digest = stored["count"], stored["digest"]
    packed.finished_for = records[0].key
    return packed.as_list()


def are_unique(records: Sequence[Record]) -> bool:
    """Return True if the records are already known to have unique keys. It reads none of them."""
    return isinstance(records, PackedRecords) and bool(records.finished_for)


def _as_lines(records: list[Record]) -> bytes:
    lines = [_Line(each.key, each.url, each.values, each.evidence, each.traits) for each in records]
    return _encoder.encode_lines(lines)
