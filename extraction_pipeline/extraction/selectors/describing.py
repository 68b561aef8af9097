"""Describe and pin the fields of a stored selector set, for the `selectors` commands.

To pin a field is to freeze its locators, so that no repair changes them.
"""

from collections.abc import Sequence
from typing import Any

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.selectors.stored import (
    Locator,
    dump_selector_set,
    load_selector_set,
)
from extraction_pipeline.page.dom.elements import LINE, SEAM


def describe(stored: dict[str, Any]) -> list[dict[str, Any]]:
    """Return one row for each field of each template."""
    state = load_selector_set(stored)
    return [
        {
            "template": template.number,
            "field": name,
            "locators": [format_locator(locator) for locator in rule.locators],
            # Pinned by command, or in the source file: `declared` is "type [many] [pinned] ...".
            "pinned": name in state.pinned or rule.declared.split()[1:3].count("pinned") > 0,
            "record_element": format_locator(template.records) if template.records else None,
            "sample": next(iter(rule.profile.samples), None) if rule.profile else None,
            "learned_from": template.url,
        }
        for template in state.templates
        for name, rule in template.rules.items()
    ]


def pin(stored: dict[str, Any], fields: Sequence[str], pinned: bool) -> dict[str, Any]:
    """Freeze the locators of some fields, or of all, or let them heal again."""
    state = load_selector_set(stored)
    learned = {name for template in state.templates for name in template.rules}
    if unknown := sorted(set(fields) - learned):
        raise PipelineError(
            f"No selectors are stored for {', '.join(unknown)}. "
            f"The fields that have some: {', '.join(sorted(learned)) or 'none'}."
        )
    chosen = set(fields) or learned
    before = set(state.pinned)
    state.pinned = sorted(before | chosen if pinned else before - chosen)
    return dump_selector_set(state)


def format_locator(locator: Locator) -> str:
    """Write a locator in one line, such as `label: after "Price:"`."""
    parts = [_place(locator)]
    if locator.attribute:
        is_own_text = locator.attribute.startswith("::")
        parts[0] += locator.attribute if is_own_text else f"::attr({locator.attribute})"
    if (substring := locator.substring) and substring.after and not locator.label:
        parts.append(
            f"after {_anchor(substring.after)}"
            + (f" no. {substring.skip + 1}" if substring.skip else "")
        )
    if substring and substring.until:
        parts.append(f"until {_anchor(substring.until)}")
    if locator.split:
        parts.append(f"split at {_anchor(locator.split)}")
    # A confirming locator finds a repetition of the value, and never decides it. A fallback counts
    # only where the other locators find nothing.
    use = " (confirms)" if locator.confirming else " (fallback)" if locator.fallback else ""
    return f"{locator.kind}{use}: {' '.join(parts)}"


def _place(locator: Locator) -> str:
    """Say where a locator looks.

    `then` is the CSS for the value within the label's sibling. ":scope" is that sibling itself.
    """
    # This kind names no element. It reads a former price in a layout that has not shown one yet.
    if locator.kind == "role":
        return "the former price beside today's"
    if locator.column:
        return f'column "{locator.column}"{locator.css}'
    if locator.label:
        inner = f"{locator.then} " if locator.then not in ("", ":scope") else ""
        return f'{inner}after "{locator.label}"'
    return locator.css or locator.xpath or ".".join(locator.path) or "the page's URL"


def _anchor(text: str) -> str:
    """Describe a text at which a value is cut.

    LINE marks the end of a block, and SEAM the boundary between two inline elements.
    """
    if LINE in text:
        return "a line break"
    return f'"{text.replace(SEAM, "")}"' if text.strip(SEAM) else "a tag"
