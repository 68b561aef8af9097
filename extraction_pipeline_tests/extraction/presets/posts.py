"""Reads a page that a test wrote, as an article or a job."""

from extraction_pipeline_tests.extraction.presets.pages import read


def read_as(preset, body, url, *, title="", language="en"):
    """The values of the page's record, if it has one."""
    html = f'<html lang="{language}"><title>{title}</title><body>{body}</body></html>'
    return next((record.values for record in read(html, preset, url).records), None)
