"""Write a commented source file."""

import json
import tempfile
from pathlib import Path
from typing import Any

import jinja2
import yaml

from extraction_pipeline.errors import PipelineError, SourceError, UsageError
from extraction_pipeline.extraction.presets import read_preset
from extraction_pipeline.onboarding.wishes import Wish
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, json_schema, load_source, schema_of, source_files
from extraction_pipeline.sources.loading import NAME
from extraction_pipeline.visits import first_page, scratch_job

SCHEMA_FILE = "source.schema.json"


def add_source(settings: Settings, wish: Wish) -> Source:
    """Nothing is written unless the file is valid and its page can be fetched."""
    name = _free_name(settings, wish)
    if wish.sentence and not settings.model:
        raise UsageError("--describe needs a model. Set EXTRACTION_MODEL, or give --example.")
    keys = wish.declaration()
    keys["many"] = wish.many or len(wish.records) > 1
    with scratch_job(settings, _draft(name, wish, keys)) as job:
        page = first_page(job)
        if wish.sentence:
            proposal = job.extractor().describe_fields(page, wish.sentence)
            fields = {n: f.model_dump(exclude_defaults=True) for n, f in proposal.fields.items()}
            keys = {"preset": None, "fields": fields, "many": proposal.many}
        elif keys["preset"]:
            keys["many"] = keys["many"] or _is_listing(keys["preset"], page)
    if wish.many is not None:
        keys["many"] = wish.many
    draft = _draft(name, wish, keys)
    settings.sources.mkdir(parents=True, exist_ok=True)
    (settings.sources / SCHEMA_FILE).write_text(json.dumps(json_schema(), indent=2) + "\n")
    path = settings.sources / f"{name}.yaml"
    with path.open("x", encoding="utf-8") as file:
        file.write(_text(wish, keys | {"key": list(draft.table.key)}))
    return load_source(path)


def _free_name(settings: Settings, wish: Wish) -> str:
    name = wish.source_name
    if not NAME.fullmatch(name):
        raise UsageError(f"--name {name}: use only a to z, digits, `_`, `-` and `.`.")
    for taken, paths in source_files(settings).items():
        if taken.casefold() == name.casefold():
            raise UsageError(f"{paths[0]} exists. Edit it, or choose another name with --name.")
    return name


def _draft(name: str, wish: Wish, keys: dict[str, Any]) -> Source:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{name}.yaml")
        path.write_text(_text(wish, keys), encoding="utf-8")
        try:
            return load_source(path)
        except SourceError as error:
            # The user has seen no file yet, so its name and line would only confuse.
            raise UsageError(str(error).partition(": ")[2]) from None


def _is_listing(preset: str, page: Page) -> bool:
    try:
        if read_preset(schema_of(preset), page).records:
            return False
        return len(read_preset(schema_of(preset, many=True), page).records) > 1
    except PipelineError:  # the preview will tell of it
        return False


def _text(wish: Wish, keys: dict[str, Any]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["yaml"] = _inline
    return templates.get_template("source.yaml.jinja").render(wish=wish, **keys)


def _inline(value: object) -> str:
    options: dict[str, Any] = {"allow_unicode": True, "sort_keys": False, "width": 10**9}
    return str(yaml.safe_dump([value], default_flow_style=True, **options)).strip()[1:-1]
