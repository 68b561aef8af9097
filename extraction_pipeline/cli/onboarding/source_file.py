"""Hold the plan for a source that `add` is about to write, and render it as commented YAML."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jinja2
import yaml
from yarl import URL

from extraction_pipeline.cli.onboarding.options import AddOptions
from extraction_pipeline.fetching.http.access import allowed_origins, origin_of
from extraction_pipeline.sources import Field, expand_secrets


@dataclass
class SourcePlan:
    """Hold the keys of a source file that is yet to be written, and notes for the user."""

    found: str = ""  # what the address is, in words for the user
    many: bool = False
    preset: str | None = None
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    key: list[str] = field(default_factory=list)
    path: str | None = None  # to the records, as JMESPath
    infer: bool = False  # the fields are the columns of an HTML page's main list
    url: str | None = None  # the address to use instead of the one that the user gave
    context: dict[str, str] = field(default_factory=dict)
    max_pages: int | None = None
    format: str = "html"
    filled: list[str] = field(default_factory=list)  # the fields that no row leaves empty
    window: bool | None = None  # True if the page shows only the newest records; None omits the key
    body: Any = None  # the POST body, with {page} or {cursor} put into it
    paginate: dict[str, int] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # notes that `add` prints for the user
    first_rows: dict[str, list[Any]] = field(default_factory=dict)  # first values, by field
    first_link: str = ""  # set only if the address is a list of links
    list_columns: dict[str, str] = field(default_factory=dict)  # types, by column
    compare_by: str | None = None
    follow: dict[str, str] = field(default_factory=dict)


def field_keys(fields: Mapping[str, Field]) -> dict[str, dict[str, Any]]:
    """Return each field's keys as a source file has them: its type, and all that is no default."""
    return {
        name: {"type": spec.type} | spec.model_dump(exclude_defaults=True)
        for name, spec in fields.items()
    }


def source_text(plan: SourcePlan, options: AddOptions) -> str:
    """Return the YAML text of the source file for a plan."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["yaml"] = _inline
    url = plan.url or options.address
    whole_site = options.whole_site and not plan.url
    is_paged = plan.many and plan.format not in ("csv", "excel", "pdf") and url.startswith("http")
    paginate = is_paged and options.paginate and not whole_site
    fetch = options.fetch | ({"body": plan.body} if plan.body else {})
    given_url = URL(expand_secrets(options.address)) if plan.url else URL()
    if plan.url and origin_of(URL(plan.url)) not in allowed_origins(given_url):
        # The address redirected to another host, and the headers were not given for that one.
        fetch.pop("headers", None)
    return templates.get_template("source.yaml.jinja").render(
        plan=plan,
        options=options,
        url=url,
        whole_site=whole_site,
        paginate=paginate and (plan.paginate or "auto"),
        fields={name: _shortest_form(spec) for name, spec in plan.fields.items()},
        fetch=fetch,
    )


def _shortest_form(spec: dict[str, Any]) -> Any:
    """Return a field's type alone if it has no other key, as in `price: price`."""
    return spec["type"] if len(spec) == 1 else spec


def _inline(value: object) -> str:
    """Return a value as YAML on one line."""
    options: dict[str, Any] = {"allow_unicode": True, "sort_keys": False, "width": 10**9}
    # Dump it inside a list and cut off the brackets, since a bare scalar would get a "..." line.
    return str(yaml.safe_dump([value], default_flow_style=True, **options)).strip()[1:-1]
