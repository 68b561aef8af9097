"""Load what a visit needs to know of the visit before it. This is the first stage.

That is its time, the selectors, and the archive paths of its pages and readings. With those, later
stages can skip unchanged pages, and repair selectors from the values that a page had before.
"""

from datetime import UTC, date, datetime, time

import msgspec

from extraction_pipeline.common.records import Record, packed_if_long
from extraction_pipeline.extraction import Learned
from extraction_pipeline.extraction.selectors import upgraded
from extraction_pipeline.history import Warehouse
from extraction_pipeline.sources import Role
from extraction_pipeline.visits.job import SourceJob, open_folder
from extraction_pipeline.visits.manifests import (
    CarriedState,
    ExtractionContext,
    Manifest,
    Mode,
    VisitReadings,
)


def load_context(job: SourceJob, day: date, mode: Mode) -> Manifest:
    """Start a run: load the previous snapshot's state, and return the first manifest."""
    source = job.source
    # A replay starts from the last snapshot before its day, and any other run from the newest.
    before = datetime.combine(day, time(), UTC) if mode == "replay" else None
    previous = Warehouse(job.settings).previous(source.name, before)
    memory = msgspec.convert(previous.memory or {}, CarriedState)
    if memory.definition != source.definition:
        # The definition changed, so retry the fields that could not be found or learned before.
        # `memory.usual` has the statistics of each role of page. Its `unseen` fields are those that
        # the model did not find, and for its `unlearnable` ones the model gave no working selector.
        for usual in memory.usual.values():
            usual.unseen.clear()
            usual.unlearnable.clear()
    # Mark this run as under way, so that neither `prune` nor another run deletes its files.
    open_folder(job.archive, source.name, job.run)
    # `memory.result` is the archive path of the last visit's readings, which may have been deleted.
    if previous.observed_at and not (memory.result and job.archive.exists(memory.result)):
        memory.result = job.put("known", _known_records(job, previous.observed_at))
    # Put the selectors in today's format, so that a new format alone does not count as a change.
    selectors = upgraded(previous.selectors or {})
    context = ExtractionContext(previous.version, previous.observed_at, memory, selectors)
    return Manifest(
        source=source.name,
        definition=source.definition,
        day=day,
        mode=mode,
        run=job.run,
        context=job.put("context", context),
        learned=job.put("learned", Learned(context.selectors, memory.usual)),
        facts={
            "previous snapshot": previous.version,
            "previous visit": str(previous.observed_at or "none"),
            # `answers` lists the pages whose last answer from the model is kept, with a hash of
            # each paragraph or card that it read.
            "pages with block digests": sum(len(each.answers) for each in memory.usual.values()),
            "selector sets": len(context.selectors),
            "context": [{"name": k, "value": v} for k, v in source.options.context.items()],
        },
    )


def _known_records(job: SourceJob, as_of: datetime) -> VisitReadings:
    """Rebuild each page's last known records from the warehouse.

    Only recent visits keep their page results, but the checks for misread values and the repair of
    selectors need the last known values.
    """
    known: dict[Role, dict[str, list[Record]]] = {role: {} for role in job.source.schemas}
    follow = job.source.options.follow
    for row in Warehouse(job.settings).records(job.source.name, as_of):
        values = row["record"]
        for role, schema in job.source.schemas.items():
            # A "detail" page is the one that the record links to, and "main" the one that lists it.
            url = values.get(follow.link) if follow and role == "detail" else row["url"]
            if url:
                own = {name: values[name] for name in schema.columns.keys() & values.keys()}
                known[role].setdefault(url, []).append(Record(url, own))
    for pages in known.values():
        pages.update({url: packed_if_long(records) for url, records in pages.items()})
    return VisitReadings(carried=known)
