"""Find the path of a field or of the records, by name or by values that are known.

`PathReader` calls this for a field that has no path yet, or whose path has stopped working. For
the field `price`, `path_by_name` accepts "price", "unitPrice" or "Preis (EUR)". `path_by_values`
accepts any path that gives the prices that are known. Both return None rather than guess.

A path is a JMESPath expression, such as `offer.price`. It *fits* a field if most of its values are
of the field's type. `PageRows.fits` judges that by all rows, and `PageRows.mostly_fits` also
accepts a path that fits in the first rows. `PageRows.shows` says that some row has a value there.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from extraction_pipeline.extraction.paths.cells import is_filled
from extraction_pipeline.extraction.paths.names import (
    is_former_price,
    last_step,
    paths_ending_in,
    paths_named,
    steps_of,
)
from extraction_pipeline.extraction.paths.rows import PageRows
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import list_paths, rows_at_path
from extraction_pipeline.sources import Field

# The share of the known values that a path must give to take another's place.
MIN_AGREEMENT = 0.5


def path_by_name(rows: PageRows, name: str, field: Field, *, nested: bool) -> str | None:
    """Return the path that a field's name means, or None if there is no clear one.

    `nested` also accepts a key of that name inside another key, which may belong to another thing.
    """
    if field.fields:
        # A field with parts of its own reads an object, so it is matched among the outermost keys.
        tops = {path.partition(".")[0].removesuffix("[]"): None for path in rows.paths}
        return next((path for group in paths_named(name, list(tops)) for path in group), None)
    # Try the paths from the surest name to the loosest, and among equals the least nested.
    # For `price`, the three groups could hold "price", "Price" and "Preis".
    exact, respelt, synonyms = paths_named(name, rows.paths)
    # The `add` command names a table's fields after its headings. The column that it would give
    # this name is the exact match.
    if heading := rows.field_paths.get(name):
        exact = [heading]
    # The one exact match wins, even if it is empty in every row, unless its values do not fit.
    if len(exact) == 1 and (rows.mostly_fits(field, exact[0]) or not rows.shows(exact[0])):
        return _readable(rows, field, exact[0])
    for group in (respelt, synonyms, paths_ending_in(name, rows.paths) if nested else []):
        fitting = [path for path in group if rows.mostly_fits(field, path)]
        depth = min((len(steps_of(path)) for path in fitting), default=0)
        if path := _undisputed(rows, field, [p for p in fitting if len(steps_of(p)) == depth]):
            return _readable(rows, field, path)
        if fitting:
            return None  # equally good paths give different values
    # Return a key with the field's name even if its values don't fit, so the user sees why.
    if exact:
        return exact[0]
    return respelt[0] if len(respelt) == 1 else None


def path_by_values(
    rows: PageRows,
    name: str,
    field: Field,
    candidates: Iterable[str],
    known: Sequence[Any],
    *,
    aligned: bool = False,
) -> str | None:
    """Return the path that gives the known values: row by row if `aligned`, else in any order.

    `known` has values that the field had before, or that an example or the model gave.
    """
    scores = {
        form: _agreement(field, rows.values(field, form), known, aligned)
        for path in candidates
        for form in _forms(rows, field, path)
    }
    best = max(scores.values(), default=0)
    if best < MIN_AGREEMENT:
        return None
    leaders = [path for path, score in scores.items() if score == best]
    groups = (*paths_named(name, leaders), paths_ending_in(name, leaders))
    named = next(filter(None, groups), [])
    # Flags and choices often agree by chance, so a tie needs a matching name to settle it.
    if field.datatype.is_categorical and len(leaders) > 1 and len(named) != 1:
        return None
    return _undisputed(rows, field, named or leaders)


def moved_path(rows: PageRows, field: Field, old: str, candidates: Sequence[str]) -> str | None:
    """Return the new path of a key that is now nested or spelt another way.

    It must end in the same key as the old path. One with a function, such as `text(title)`, is not
    followed.
    """
    same = paths_ending_in(last_step(old), candidates) if "(" not in old else []
    path = _undisputed(rows, field, [path for path in same if rows.fits(field, path)])
    return path and _readable(rows, field, path)


def same_role(name: str, old: str, candidates: Iterable[str]) -> list[str]:
    """Drop the paths whose keys mean a former price, unless the field is a former price.

    On the first day of a sale, the last known price stands under `regular_price`.
    """
    was_former = is_former_price(old) or is_former_price(name)
    return [path for path in candidates if was_former or not is_former_price(path)]


def list_by_values(page: Page, field: Field, known: Sequence[Any]) -> str | None:
    """Return the one list whose rows have the known values of a field, under any key."""
    if not known:
        return None
    found = []
    for path in list_paths(page.document):
        rows = PageRows(page, rows_at_path(page, path) or []).sample
        if path_by_values(rows, "", field, rows.paths, known):
            found.append(path)
    return found[0] if len(found) == 1 else None


def _forms(rows: PageRows, field: Field, path: str) -> list[str]:
    """Return the ways to read a path for a field. A price may also be in cents."""
    if field.datatype.is_money and "[]" not in path:
        return [path, f"minor_units({path}, `2`)"]
    return [_readable(rows, field, path)]


def _readable(rows: PageRows, field: Field, path: str) -> str:
    """Return the path, wrapped as `text(path)` if a text field would otherwise get HTML."""
    return rows.as_text(path) if field.datatype.is_text else path


def _agreement(field: Field, values: Sequence[Any], known: Sequence[Any], aligned: bool) -> float:
    """Return the share of the known values that the new values match.

    If `aligned`, they are compared row by row. Otherwise they are compared as sets, and the share
    is of the distinct known values or of the filled rows, whichever are fewer.
    """

    def identity(value: Any) -> str:
        return str(field.datatype.identity(value))

    if aligned:
        pairs = [pair for pair in zip(values, known, strict=True) if is_filled(pair[1])]
        return sum(identity(new) == identity(old) for new, old in pairs) / max(len(pairs), 1)
    ours, theirs = (
        {identity(each) for each in side if is_filled(each)} for side in (values, known)
    )
    # Divide by the rows, not the distinct values, or a constant column would match in full.
    filled = sum(map(is_filled, values))
    return len(ours & theirs) / max(min(filled, len(theirs)), 1)


def _undisputed(rows: PageRows, field: Field, paths: Sequence[str]) -> str | None:
    """Return the first of the paths, if they all give the same values."""
    columns = [rows.values(field, path) for path in paths]
    return paths[0] if paths and all(column == columns[0] for column in columns) else None
