"""Note on each record why its next change may come from an edit or an upgrade, not the site."""

from msgspec.structs import replace

from extraction_pipeline.common.values.urls import bare_url
from extraction_pipeline.history.changes_causes import (
    Cause,
    DefinitionEdit,
    pending_cause_of,
    put_pending,
)
from extraction_pipeline.history.diffing.editor import TableEditor
from extraction_pipeline.history.diffing.identity import match_to_stored
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState
from extraction_pipeline.history.state_comparing import updates_of


def note_edits(table: TableEditor, edited: DefinitionEdit, former_key: tuple[str, ...]) -> None:
    """Note on every record what the user edited, and drop the values of removed columns."""
    if not (edited.dropped or edited.fields or edited.scope):
        return
    state = table.state
    for key in list(state.aspects["record"]):
        if edited.dropped:
            table.store(key, state.values(key))
        pending = pending_cause_of(state, key)
        fields = tuple(sorted({*pending.fields, *edited.fields} - edited.dropped))
        removal = "definition" if edited.scope else pending.removal
        pending = replace(pending, fields=fields, removal=removal)
        if edited.key and not pending.old_key:
            pending = replace(pending, old_key=True, former_key=former_key)
        put_pending(state, key, pending)


def note_rereading(state: SourceState, observation: Observation) -> dict[str, Cause]:
    """Note where the table differs from its own pages as they are read today.

    Return the records that were on those pages and are not in the table, by their bare keys.
    """
    if not (again := observation.rereading):
        return {}
    earlier = replace(observation, records=again.records, merged=again.merged)
    earlier = match_to_stored(state, earlier, readdress=again.cause == "definition").observation
    stored, columns = state.aspects["record"], observation.layout.columns
    overlooked: dict[str, Cause] = {}
    unread = stored.keys() - state.aspects["misses"].keys()
    for record in earlier.records:
        unread.discard(key := record.key)
        if key in state.aspects["held"]:
            continue  # it differs from its page for another reason
        if key not in stored:
            overlooked[bare_url(key)] = again.cause
            continue
        pending = pending_cause_of(state, key)
        if misread := updates_of(state.values(key), record.values, columns, pending.fields):
            is_edited = pending.fields and again.cause != "upgrade"
            cause = pending.cause if is_edited else again.cause
            fields = tuple(sorted({*pending.fields, *misread}))
            put_pending(state, key, replace(pending, fields=fields, cause=cause))
    for key in unread if again.complete else ():
        pending = pending_cause_of(state, key)
        removal = again.cause if pending.removal == "site" else pending.removal
        put_pending(state, key, replace(pending, removal=removal, cause=removal, misread=True))
    return overlooked
