"""Load the source files of a data folder, and build the schemas that they declare."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.common.values.urls import DROPPED, KEPT
from extraction_pipeline.errors import SourceError, UsageError
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.alert_rules import RuleError, check_options
from extraction_pipeline.sources.options import CsvOptions
from extraction_pipeline.sources.schema import (
    NUMERIC_BOUNDS,
    PRESET_FIELDS,
    Example,
    Field,
    Schema,
    currency_column,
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
from extraction_pipeline.sources.user_classes import fields_of, import_model
from extraction_pipeline.sources.yaml_file import YamlFile, explain, suggestion

# Build a schema from what the user declared: fields, a preset or a Pydantic class.
# --------------------------------------------------------------------------------------------------

MAX_FIELDS = 500
IDENTIFYING_NAMES = ("url", "link", "sku", "id", "name", "title")

Declared = type[BaseModel] | Mapping[str, Any] | str | Schema


class DeclarationError(SourceError):
    """Report a mistake at a known key, so that the loader can add the line number."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


def schema_of(
    declared: Declared,
    *,
    fields: Mapping[str, Field] | None = None,
    many: bool = False,
    key: Sequence[str] = (),
    css: str | None = None,
    examples: Sequence[Example] = (),
    context: Mapping[str, Any] | None = None,
    variants: bool = False,
    phrases: Mapping[str, Sequence[str]] | None = None,
    path: str | None = None,
    infer: bool = False,
    csv: CsvOptions | None = None,
) -> Schema:
    """Build and validate a schema. `fields` adds to the declared fields or adjusts them."""
    if isinstance(declared, Schema):
        return declared
    merged = _adjusted(_declared_fields(declared), fields or {})
    if variants:
        merged.setdefault("variant", Field(description="what sets this variant apart"))
    _check_names(merged)
    _check_bounds(merged)
    key = tuple(key) or _default_key(merged, many, variants)
    _check_key(key, merged)
    _check_examples(examples, merged)
    # Key fields are required, except `variant`: a product without variants is still a record.
    for name in set(key) - ({"variant"} if variants else set()):
        merged[name] = merged[name].model_copy(update={"required": True})
    return Schema(
        fields=merged,
        many=many,
        css=css,
        key=key,
        examples=tuple(examples),
        preset=declared if isinstance(declared, str) else None,
        variants=variants,
        model=declared if isinstance(declared, type) else None,
        context=dict(context or {}),
        lexicon=Lexicon.with_phrases(phrases or {}),
        path=path,
        infer=infer,
        csv=csv or CsvOptions(),
    )


def _declared_fields(declared: object) -> dict[str, Field]:
    """Return the fields of a preset's name, a Pydantic class or a mapping."""
    if isinstance(declared, str):
        if declared not in PRESET_FIELDS:
            raise SourceError(f"unknown preset `{declared}`. {suggestion(declared, PRESET_FIELDS)}")
        return dict(PRESET_FIELDS[declared])
    try:
        if isinstance(declared, type) and issubclass(declared, BaseModel):
            return fields_of(declared)
        return dict(Declaration.model_validate({"fields": declared}).fields)
    except ValidationError as error:
        raise SourceError(explain(error, Declaration)) from None


def _adjusted(base: dict[str, Field], changes: Mapping[str, Field]) -> dict[str, Field]:
    """Add the new fields to `base`, and apply to the existing ones only the keys that were set."""
    for name, change in changes.items():
        given = {option: getattr(change, option) for option in change.model_fields_set}
        base[name] = base[name].model_copy(update=given) if name in base else change
    return base


def _default_key(fields: Mapping[str, Field], many: bool, variants: bool) -> tuple[str, ...]:
    """Choose the key of a source that names none. An empty key means the page's address."""
    if variants:
        return ("url", "variant")
    if not many:
        return ()
    scalars = [
        name for name, spec in fields.items() if not spec.many and not spec.datatype.is_nested
    ]
    return tuple([name for name in IDENTIFYING_NAMES if name in scalars] or scalars)[:1]


def _check_names(fields: Mapping[str, Field]) -> None:
    """Raise DeclarationError unless every field can become a column of its own."""
    if not fields:
        raise DeclarationError(
            "nothing to extract. Add `fields`, a `preset`, or a Pydantic class under `model`."
        )
    if len(fields) > MAX_FIELDS:
        raise DeclarationError(f"over {MAX_FIELDS} fields. Split the source.", "fields")
    # DuckDB ignores the case of column names.
    taken = {
        currency_column(name).casefold(): f"the currency of `{name}`"
        for name, spec in fields.items()
        if spec.datatype.is_money
    }
    for name in fields:
        if not name.strip():
            raise DeclarationError("a field has no name; give it one.", "fields", name)
        if owner := taken.get(name.casefold()):
            raise DeclarationError(f"`{name}` is the column of {owner}. Rename it.", "fields", name)
        taken[name.casefold()] = f"`{name}`"


def _check_bounds(fields: Mapping[str, Field]) -> None:
    for name, spec in fields.items():
        bounded = any(getattr(spec, bound) is not None for bound in NUMERIC_BOUNDS)
        if bounded and not spec.datatype.is_numeric:
            message = f"`{name}` is {spec.type} but has numeric bounds. Set `type: number`."
            raise DeclarationError(message, "fields", name)


def _check_key(key: Sequence[str], fields: Mapping[str, Field]) -> None:
    for name in key:
        if name not in fields:
            mend = suggestion(name, fields)
            raise DeclarationError(f"`key` names `{name}`, which is not a field. {mend}", "key")


def _check_examples(examples: Sequence[Example], fields: Mapping[str, Field]) -> None:
    for index, example in enumerate(examples):
        for name in example.values.keys() - fields.keys():
            message = f"the example has `{name}`, which is not a field. {suggestion(name, fields)}"
            raise DeclarationError(message, "examples", index, "values", name)


# Load the source files of a data folder. A broken one never hides the others.
# --------------------------------------------------------------------------------------------------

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


def source_files(settings: Settings) -> dict[str, list[Path]]:
    """Return the files of each source, by name. More than one file for a name is a mistake."""
    found: dict[str, list[Path]] = {}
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
        options = _with_clean_addresses(SourceFile.model_validate(given), file)
    except ValidationError as error:
        raise SourceError(explain(error, SourceFile, file)) from None
    source = Source(name, path, options, _schemas(options, file))
    _check_list_columns(source, file)
    _check_exempt_fields(source, file)
    if options.alerts:
        try:
            check_options(options.alerts, source.table)
        except RuleError as error:
            raise SourceError(f"{file.where(error.place)}: {error}") from None
    return source


def _check_exempt_fields(source: Source, file: YamlFile) -> None:
    """Raise SourceError if `hold.exempt` names something that is not a field."""
    if isinstance(source.options.hold, bool):
        return
    for name in source.options.hold.exempt:
        if name not in source.table.fields:
            mend = suggestion(name, source.table.fields)
            raise SourceError(f"{file.where(('hold', 'exempt'))}: `{name}` is not a field. {mend}")


def _check_list_columns(source: Source, file: YamlFile) -> None:
    """Raise SourceError if `list_columns` or `compare_by` does not fit the source."""
    options = source.options
    for name, spec in options.list_columns.items():
        where = file.where(("list_columns", name))
        if not options.url_lists:
            raise SourceError(f"{where}: `list_columns` needs a file under `url_lists`.")
        if any(name in schema.columns for schema in source.schemas.values()):
            raise SourceError(
                f"{where}: `{name}` is also read from the pages. Call the column `sheet_{name}`."
            )
        if spec.many or spec.fields:
            raise SourceError(f"{where}: a cell has one value. Give only its type, such as `text`.")
    if options.compare_by and options.compare_by not in source.table.fields:
        where = file.where(("compare_by",))
        mend = suggestion(options.compare_by, source.table.fields)
        raise SourceError(f"{where}: `{options.compare_by}` is not a field. {mend}")


def _with_clean_addresses(options: SourceFile, file: YamlFile) -> SourceFile:
    """Split and complete the addresses, and mask their credentials.

    Files under `urls` that list pages move to `url_lists`.
    """
    folder = file.path.parent
    clean: dict[str, Any] = {}
    for key in ("urls", "url_lists", "sitemaps"):
        clean[key] = []
        for index, typed in enumerate(getattr(options, key)):
            if os.name != "nt" and WINDOWS_DRIVE.match(typed):
                raise SourceError(
                    f"{file.where((key, index))}: {typed} is a path on Windows. Copy the file "
                    f"into {folder}, and give its name."
                )
            if MISTYPED_SCHEME.match(typed):
                where = file.where((key, index))
                raise SourceError(f"{where}: an address starts with https:// or http://. Mend it.")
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


def _schemas(options: SourceFile, file: YamlFile) -> dict[Role, Schema]:
    """Build the schema of the listed pages and, with `follow`, that of the detail pages."""
    # Pass the URL parameter lists to the readers as two extra entries of the lexicon.
    parameters = {KEPT: options.keep_parameters, DROPPED: options.drop_parameters}
    phrases = options.phrases | {concept: names for concept, names in parameters.items() if names}
    shared = {"context": options.context, "phrases": phrases, "csv": options.csv}
    main = _schema(
        options,
        file,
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
        raise SourceError(
            f"{file.where(('follow', 'link'))}: `follow` needs the address of each detail page. "
            f"Add `{follow.link}: {{type: url}}` to `fields`, or name such a field in `link`."
        )
    return {"main": main, "detail": _schema(follow, file, ("follow",), **shared)}


def _schema(
    declaration: Declaration, file: YamlFile, block: tuple[str, ...], **more: Any
) -> Schema:
    """Build one block's schema, and add the file and line to any error."""
    try:
        declared: Declared = declaration.preset or {}
        if declaration.model:
            folders = [file.path.parent, file.path.parent.parent, Path.cwd()]
            declared = import_model(declaration.model, folders)
        return schema_of(
            declared,
            fields=declaration.fields,
            examples=declaration.examples,
            path=declaration.path,
            **more,
        )
    except SourceError as error:
        place = error.place if isinstance(error, DeclarationError) else ("model",)
        raise SourceError(f"{file.where((*block, *place))}: {error}") from None
