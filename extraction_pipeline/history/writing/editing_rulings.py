"""Apply the user's decision to accept or drop held changes.

It is kept with the visit that first saw each change, so it outlasts a replay or a late visit.
"""

from collections import defaultdict
from collections.abc import Collection

from extraction_pipeline.history.changes import holds_in
from extraction_pipeline.history.observations import Ruling
from extraction_pipeline.history.sql_moments import END_OF_TIME
from extraction_pipeline.history.tables.views import refresh_views
from extraction_pipeline.history.writing.rewriting import Rewriter


def settle_holds(
    log: Rewriter, ruling: Ruling, keys: Collection[str], fields: Collection[str]
) -> int:
    """Accept or drop the held changes of these keys and fields, and return how many.

    No keys, or no fields, means all.
    """
    chosen: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for key, holds in holds_in(log.state_after(log.catalog.place(END_OF_TIME).before)).items():
        for hold in holds:
            if (
                not hold.dropped
                and key in (keys or [key])
                and hold.field in (fields or [hold.field])
            ):
                chosen[hold.since].append((key, hold.field))
    if not chosen:
        return 0
    for stored in log.catalog.since(min(chosen)):
        if stored.position in chosen:
            observation = log.files.load(stored.records_file)
            for key, field in chosen[stored.position]:
                observation.rulings.setdefault(key, {})[field] = ruling
            log.save_again(stored, observation)
    log.rewrite(min(chosen), max(chosen))
    refresh_views(log.db, log.source)
    return sum(map(len, chosen.values()))
