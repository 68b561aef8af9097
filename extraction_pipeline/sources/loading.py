"""Find and load the source files of a data folder. A broken one never hides the others.

The file `sources/kettles.yaml` is the source `kettles`. `load_sources` returns it as a `Source`, or
as a `BrokenSource` whose error names the line of the mistake and how to mend it.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from extraction_pipeline.common.values.urls import DROPPED, KEPT
from extraction_pipeline.errors import DeclarationError, SourceError, UsageError
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.alert_rules import check_options
from extraction_pipeline.sources.declarations import Declared, schema_of
from extraction_pipeline.sources.schema import (
    Schema,
)
from extraction_pipeline.sources.secrets import mask_credentials
from extraction_pipeline.sources.source import Declaration, Role, Source, SourceFile, files_beside
from extraction_pipeline.sources.urls import (
    HEAD_BYTES,
    MISTYPED_SCHEME,
    is_url_list,
    split_entries,
    with_scheme,
)
from extraction_pipeline.sources.user_classes import import_model
from extraction_pipeline.sources.yaml_file import YamlFile, explain, suggestion

# A source's name: up to 100 letters, digits, "_", "-" and single dots.
NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
SUFFIXES = (".yaml", ".yml")
# These two recognize a source file by its keys: one such as `urls`, and `fields` or `preset`.
JSON_SOURCE = re.compile(
    rb'(?s)\W*\{(?=.*"(?:urls|url_lists|sitemaps)"\s*:\s*[\["])(?=.*"(?:fields|preset)"\s*:)'
)
YAML_SOURCE = re.compile(
    rb"(?ms)(?=.*^\W*(?:urls|url_lists|sitemaps):)(?=.*^\W*(?:fields|preset):)"
)
# The start of a Windows path, such as C:\ or \\server.
WINDOWS_DRIVE = re.compile(r"[A-Za-z]:[\\/]|\\\\\w")


@dataclass(frozen=True)
class BrokenSource:
    """Hold the name of a source whose file cannot be loaded, and the reason."""

    name: str
    error: str


def load_sources(
    settings: Settings, names: Sequence[str] = ()
) -> tuple[list[Source], list[BrokenSource]]:
    """Load the named sources, or all, and return the good and the broken ones.

    Raise UsageError if a name has no file.
    """
    files = source_files(settings)
    sources, broken = [], []
    for name in dict.fromkeys(names or files):
        if name not in files:
            mend = suggestion(name, files) if files else "Make one with `add URL`."
            raise UsageError(f"There is no source `{name}` in {settings.sources}. {mend}")
        try:
            if len(files[name]) > 1:
                both = " and ".join(map(str, files[name]))
                raise SourceError(f"{both} define the same source. Rename or remove one.")
            sources.append(load_source(files[name][0]))
        except SourceError as error:
            broken.append(BrokenSource(name, str(error)))
        except Exception as error:  # whatever one file holds, the others must load
            broken.append(BrokenSource(name, f"{files[name][0]}: cannot be read: {error!r}"))
    return sources, broken


def require_source(settings: Settings, name: str) -> Source:
    """Load one source by name, and raise an error if it is missing or broken."""
    sources, broken = load_sources(settings, [name])
    if broken:
        raise SourceError(broken[0].error)
    return sources[0]


def load_source(path: Path) -> Source:
    """Read and validate one source file, or raise SourceError with the place of the mistake."""
    if not NAME.fullmatch(name := source_name(path)):
        raise SourceError(
            f"{path}: the file's name becomes a table's name. "
            "Rename it with only a to z, digits, `_`, `-` and single dots."
        )
    file = YamlFile(path)
    if isinstance(file.data, list):
        raise SourceError(
            f"{file.where()}: is a list, but a source is keys such as `urls:` and `fields:`. "
            "Put addresses under `urls:`, and give each source a file of its own."
        )
    if not isinstance(file.data, dict):
        raise SourceError(
            f"{file.where()}: expected keys such as `urls:` and `fields:`, each with a space or a "
            "new line after its colon."
        )
    # A key whose lines are all commented out counts as absent.
    given = {key: value for key, value in file.data.items() if value is not None}
    try:
        options = _with_clean_addresses(SourceFile.model_validate(given), path.parent)
        source = Source(name, path, options, _schemas(options, path.parent))
        _check_named_fields(source)
    except ValidationError as error:
        raise SourceError(explain(error, SourceFile, file)) from None
    except DeclarationError as error:
        raise SourceError(f"{file.where(error.place)}: {error}") from None
    return source


def source_files(settings: Settings) -> dict[str, list[Path]]:
    """Return the files of each source, by name. More than one file for a name is a mistake."""
    found: dict[str, list[Path]] = {}
    # Names that differ only in case are one source, which goes by the first spelling.
    spellings: dict[str, str] = {}
    files = sorted(settings.sources.glob("[!.]*"))
    for path in files:
        if path.suffix.lower() in SUFFIXES:
            name = source_name(path)
            found.setdefault(spellings.setdefault(name.casefold(), name), []).append(path)
    # A misnamed file is ignored if a YAML file has its name, since it is then a copy or data.
    for path in filter(_is_misnamed_source, files):
        if (name := source_name(path)).casefold() not in spellings:
            found.setdefault(name, []).append(path)
    return found


def source_name(path: Path) -> str:
    """Return the source's name: the file's name without suffixes, with `_` for spaces."""
    stem = path.stem
    if path.suffix.lower() == ".txt":
        stem = Path(stem).stem
    return "_".join(stem.split())


def _is_misnamed_source(path: Path) -> bool:
    """Return True for a source file that lacks a YAML suffix.

    Notepad adds `.txt`, and JSON is YAML too.
    """
    if path.name.lower().endswith(tuple(f"{suffix}.txt" for suffix in SUFFIXES)):
        return True
    forms = {".json": JSON_SOURCE, ".txt": YAML_SOURCE, "": YAML_SOURCE}
    if not (form := forms.get(path.suffix.lower())):
        return False
    try:
        with path.open("rb") as file:
            return bool(form.match(file.read(HEAD_BYTES)))
    except OSError:
        return False


def _check_named_fields(source: Source) -> None:
    """Raise DeclarationError if a key that names fields or columns does not fit the table."""
    options, fields = source.options, source.table.fields
    for name, spec in options.list_columns.items():
        mistake = ""
        if not options.url_lists:
            mistake = "`list_columns` needs a file under `url_lists`."
        elif any(name in schema.columns for schema in source.schemas.values()):
            mistake = f"`{name}` is also read from the pages. Call the column `sheet_{name}`."
        elif spec.many or spec.fields:
            mistake = "a cell has one value. Give only its type, such as `text`."
        if mistake:
            raise DeclarationError(mistake, "list_columns", name)
    named = {
        ("compare_by",): [options.compare_by] if options.compare_by else [],
        ("hold", "exempt"): [] if isinstance(options.hold, bool) else options.hold.exempt,
    }
    for place, names in named.items():
        for name in names:
            if name not in fields:
                mend = suggestion(name, fields)
                raise DeclarationError(f"`{name}` is not a field. {mend}", *place)
    if options.alerts:
        check_options(options.alerts, source.table)


def _with_clean_addresses(options: SourceFile, folder: Path) -> SourceFile:
    """Split and complete the addresses, and mask their credentials.

    Files under `urls` that list pages move to `url_lists`.
    """
    clean: dict[str, Any] = {}
    for key in ("urls", "url_lists", "sitemaps"):
        clean[key] = []
        for index, typed in enumerate(getattr(options, key)):
            if os.name != "nt" and WINDOWS_DRIVE.match(typed):
                message = f"is a path on Windows. Copy the file into {folder}, and give its name."
                raise DeclarationError(f"{typed} {message}", key, index)
            if MISTYPED_SCHEME.match(typed):
                message = "an address starts with https:// or http://. Mend it."
                raise DeclarationError(message, key, index)
            # An entry with spaces is split into several addresses, unless a file has that very
            # name.
            is_one_file = "://" not in typed and " " in typed and files_beside(folder, typed)
            clean[key] += [typed] if is_one_file else split_entries(typed)
    for key in ("urls", "sitemaps"):
        clean[key] = [mask_credentials(with_scheme(entry, folder)) for entry in clean[key]]
    if lists := [entry for entry in clean["urls"] if is_url_list(entry, folder, options)]:
        clean["url_lists"] += lists
        clean["urls"] = [entry for entry in clean["urls"] if entry not in lists]
    clean["examples"] = [
        example.model_copy(update={"url": mask_credentials(with_scheme(example.url, folder))})
        for example in options.examples
    ]
    return options.model_copy(update=clean)


def _schemas(options: SourceFile, folder: Path) -> dict[Role, Schema]:
    """Build the schema of the listed pages and, with `follow`, that of the detail pages."""
    # `phrases` adds the site's own words to the lexicon, which every reader is given. So the URL
    # parameters to keep and to drop travel there too, as two more concepts.
    parameters = {KEPT: options.keep_parameters, DROPPED: options.drop_parameters}
    phrases = options.phrases | {concept: names for concept, names in parameters.items() if names}
    shared = {"context": options.context, "phrases": phrases, "csv": options.csv}
    main = _schema(
        options,
        folder,
        (),
        many=options.records == "many",
        key=options.key,
        css=options.css,
        infer=options.infer,
        variants=options.variants,
        **shared,
    )
    if not (follow := options.follow):
        return {"main": main}
    link = main.fields.get(follow.link)
    if link is None or not link.datatype.is_address or link.many:
        message = (
            f"`follow` needs the address of each detail page. "
            f"Add `{follow.link}: {{type: url}}` to `fields`, or name such a field in `link`."
        )
        raise DeclarationError(message, "follow", "link")
    return {"main": main, "detail": _schema(follow, folder, ("follow",), **shared)}


def _schema(declaration: Declaration, folder: Path, block: tuple[str, ...], **more: Any) -> Schema:
    """Build one block's schema. `block` is its place in the file, which an error then names."""
    try:
        declared: Declared = declaration.preset or {}
        if declaration.model:
            folders = [folder, folder.parent, Path.cwd()]
            declared = import_model(declaration.model, folders)
        return schema_of(
            declared,
            fields=declaration.fields,
            examples=declaration.examples,
            path=declaration.path,
            **more,
        )
    except SourceError as error:
        # An error that names no place came from the user's class, so it belongs to the key `model`.
        place = error.place if isinstance(error, DeclarationError) else ("model",)
        raise DeclarationError(str(error), *block, *place) from None
