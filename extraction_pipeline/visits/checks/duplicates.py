"""Merge the records of one product that a site shows under several addresses.

A shop may link to one kettle as `/kettles/steel` and as `/sale/steel`. If both records have the
same name and values, the one with the canonical or else the shorter address is kept. The stage
`sanitized_records` calls `merge_addresses`. A whole-site crawl has skipped most copies already.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from extraction_pipeline.common.records import Record, packed_if_long
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction import fill_missing
from extraction_pipeline.extraction.presets.findings import page_address
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.history.diffing.identity import (
    category_parameters,
    differing_columns,
    have_different_ids,
    identity_of,
    product_identifiers,
)
from extraction_pipeline.history.layout import layout_of
from extraction_pipeline.visits.job import SourceJob

# By the key of a merged record, the keys and addresses of those that it took in.
Merged = dict[str, dict[str, str]]
# Compare a record with at most this many others that share one of its identifiers.
MOST_COMPARED = 20


def merge_addresses(
    job: SourceJob, crawl: Crawl, records: list[Record]
) -> tuple[list[Record], Merged]:
    """Return the records with each product once, and which addresses were merged into each."""
    table = job.source.table
    layout = layout_of(table, job.source.definition)
    merged = _copies_in_crawl(crawl, records)
    options = job.source.options
    if not (options.merge_addresses and layout.is_keyed_by_address and layout.name_column):
        return records, merged
    names = [identity_of(layout, record.values, [layout.name_column]) for record in records]
    counts = Counter(filter(None, names))
    if len(counts) == counts.total():  # no name occurs twice
        return records, merged
    namesakes = [record for record, name in zip(records, names, strict=True) if counts[name] > 1]
    if not (table.many or options.whole_site or options.sitemaps):
        # The user listed each of these pages, so none is merged. An empty entry tells the warehouse
        # to undo any merge that an earlier release made.
        return records, {record.key: {} for record in namesakes}
    # A page's canonical address is the one that it declares as its own.
    canonical_of = _canonical_reader(job, crawl)
    canonicals = {record.key: canonical_of(layout.address_of(record)) for record in namesakes}

    def preference(record: Record) -> tuple[bool, int, str]:
        return layout.address_of(record) != canonicals[record.key], len(record.key), record.key

    # The URL parameters that only say which list an item was found in, such as `shelf=2`.
    categories = category_parameters(layout, records)
    kept = {record.key: record for record in namesakes}
    # By identifier, the keys of the kept records that have it.
    owners: defaultdict[Hashable, list[str]] = defaultdict(list)
    for record in sorted(namesakes, key=preference):
        address = layout.address_of(record)
        identifiers = product_identifiers(layout, record, canonicals[record.key], categories)
        alike = (key for identifier in identifiers for key in owners[identifier][:MOST_COMPARED])
        agreeing = (
            key
            for key in alike
            if not differing_columns(layout, kept[key].values, record.values)
            if not have_different_ids(layout.address_of(kept[key]), address)
        )
        owner = next(agreeing, record.key)
        if owner != record.key:
            kept[owner] = fill_missing(table, kept[owner], kept.pop(record.key))
            copies = merged.pop(record.key, {}) | {record.key: address}
            merged.setdefault(owner, {}).update(copies)
        for identifier in identifiers:
            owners[identifier].append(owner)
    absorbed = canonicals.keys() - kept.keys()
    remaining = (kept.get(each.key, each) for each in records if each.key not in absorbed)
    return packed_if_long(remaining), merged


def _copies_in_crawl(crawl: Crawl, records: list[Record]) -> Merged:
    """Return the duplicate URLs that a whole-site crawl skipped, since the table may have some."""
    # This maps each skipped URL to the URL of the same item that the crawl kept.
    if not (copies := crawl.memory.get("copies")):
        return {}
    keyed_by_page = {record.key for record in records if record.key == record.url}
    merged: Merged = {}
    for copy, kept in copies.items():
        if kept in keyed_by_page:
            merged.setdefault(kept, {})[copy] = copy
    return merged


def _canonical_reader(job: SourceJob, crawl: Crawl) -> Callable[[str], str]:
    """Return a function that reads the canonical address of a record's page, if fetched."""
    # A row of a listing has its own page among the "detail" pages, which `follow` opens.
    own = job.pages(crawl, "detail" if job.source.table.many else "main", last_records={})

    @cache
    def read(address: str) -> str:
        with suppress(PipelineError):
            if page := own.open(address):
                head = replace(page, body=page.body.partition(b"</head>")[0])  # a quicker parse
                return str(found.value) if (found := page_address(head)) else ""
        return ""

    return read
