"""extraction_context: what a visit needs to know of the snapshot before it."""

from datetime import UTC, date, datetime, time

import msgspec

from extraction_pipeline.history import Warehouse
from extraction_pipeline.reading import Learned
from extraction_pipeline.visits.job import Job
from extraction_pipeline.visits.manifests import Context, Manifest, Memory, Mode
from extraction_pipeline.visits.work_folders import open_folder


def load_context(job: Job, day: date, mode: Mode) -> Manifest:
    source = job.source
    before = datetime.combine(day, time(), UTC) if mode == "replay" else None
    previous = Warehouse(job.settings).previous(source.name, before)
    memory = msgspec.convert(previous.memory or {}, Memory)
    if memory.definition != source.definition:
        # A field that was described anew deserves another look.
        for habits in memory.habits.values():
            habits.unseen.clear()
    context = Context(previous.version, previous.observed_at, memory, previous.selectors or {})
    open_folder(job.archive, source.name, job.run)
    return Manifest(
        source=source.name,
        definition=source.definition,
        day=day,
        mode=mode,
        context=job.put("context", context),
        learned=job.put("learned", Learned(context.selectors, memory.habits)),
        facts={
            "previous snapshot": previous.version,
            "previous visit": str(previous.observed_at or "none"),
            "selector sets": len(context.selectors),
            "context": [{"name": k, "value": v} for k, v in source.options.context.items()],
        },
    )
