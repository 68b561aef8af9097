"""Tell the user's edits to a list of links from changes on the site."""

from extraction_pipeline.common.values.urls import clean_url
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState


def unlisted_keys(state: SourceState, observation: Observation, missing: list[str]) -> set[str]:
    """Return the missing records whose page the list no longer names."""
    if observation.listed is None or not missing:
        return set()
    listed = {*observation.listed.without_records, *(record.url for record in observation.records)}
    listed.update([clean_url(url) for url in observation.listed.without_records])
    pages = state.aspects["page"]
    return {key for key in missing if not listed & {key, pages[key], clean_url(pages[key])}}


def newly_listed_pages(state: SourceState, observation: Observation) -> set[str]:
    """Return the pages that are read for the first time, after the source's first visit."""
    if observation.listed is None or not state.aspects["record"]:
        return set()
    first_read = observation.listed.first_read
    if first_read is None:
        first_read = [record.url for record in observation.records]
    return set(first_read).difference(state.aspects["page"].values()) if first_read else set()
