"""Render a plan as a commented source file."""

from typing import Any

import jinja2
import yaml
from yarl import URL

from extraction_pipeline.cli.onboarding.options import AddOptions
from extraction_pipeline.cli.onboarding.plans import SourcePlan
from extraction_pipeline.fetching.http.access import allowed_origins, origin_of
from extraction_pipeline.sources import expand_secrets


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
    listed = URL(expand_secrets(options.address)) if plan.url else URL()
    if plan.url and origin_of(URL(plan.url)) not in allowed_origins(listed):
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
    return str(yaml.safe_dump([value], default_flow_style=True, **options)).strip()[1:-1]
