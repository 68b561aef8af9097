"""Turn the selectors that a user writes in a source file into template 0.

`css: "a.next::attr(href)"` becomes a "written" locator with the CSS "a.next" and the attribute
"href". An invalid selector raises an error that names its key in the file. Learned templates
are numbered from 1.
"""

import re

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from extraction_pipeline.errors import SourceError
from extraction_pipeline.extraction.ranking import weights
from extraction_pipeline.extraction.selectors.stored import OWN_TEXT, FieldRule, Locator, Template
from extraction_pipeline.sources import Field, Schema

# Matches "::text" or "::attr(href)" at the end of a selector, with any space before it.
_ENDING = re.compile(r"(\s*)::(?:text|attr\(\s*['\"]?([^\s'\")]+)['\"]?\s*\))\s*(?=,|$)")
# Matches ":contains(" and ":-soup-contains(", which our parser spells ":lexbor-contains(".
_CONTAINS = re.compile(r":(?:-soup-)?contains\(")


def parse_css(selector: str) -> Locator:
    """Turn a CSS selector into a locator, or raise a ValueError that says how to fix it."""
    endings = {(bool(space), name) for space, name in _ENDING.findall(selector)}
    if len({name for _, name in endings}) > 1:
        raise ValueError("its parts end differently; end all in ::text, or all in one ::attr()")
    css = _CONTAINS.sub(":lexbor-contains(", _ENDING.sub("", selector)).strip()
    # As in Scrapy, "p ::text" includes the text of descendants, and "p::text" does not.
    # All endings have one attribute name ("" for ::text), so `max` only prefers an ending with a
    # space before it. A selector with no ending reads the text of descendants too.
    is_deep, name = max(endings, default=(True, ""))
    # ":scope" is the record's own element, which a bare "::text" or a leading "> a" refers to.
    if not css and endings:
        css = ":scope"
    elif css.startswith((">", "+", "~")):
        css = f":scope {css}"
    try:
        LexborHTMLParser("").css(css.replace(":scope", ":root"))
    except SelectolaxError:
        is_xpath = selector.lstrip().startswith(("/", "./", "("))
        raise ValueError(
            "it looks like XPath; write it under `xpath`"
            if is_xpath
            else "check its brackets and quotes; only ::text or ::attr(name) may end it"
        ) from None
    attribute = name.lower() or ("" if is_deep else OWN_TEXT)
    return Locator("written", css=css, attribute=attribute, weight=weights("locator")["written"])


def parse_xpath(expression: str) -> Locator:
    """Turn an XPath into a locator, or raise a ValueError that says how to fix it."""
    from lxml import etree

    try:
        etree.XPath(expression)(etree.Element("html"))
    except (etree.XPathError, ValueError) as error:
        raise ValueError(f"{str(error).lower()}; write XPath 1.0, or use `css`") from None
    return Locator("written", xpath=expression, weight=weights("locator")["written"])


def _written_locator(name: str, field: Field) -> Locator | None:
    """Return the locator of a field's `css` or `xpath`, if any. Raises SourceError."""
    try:
        if field.css:
            return parse_css(field.css)
        return parse_xpath(field.xpath) if field.xpath else None
    except ValueError as error:
        key = "css" if field.css else "xpath"
        raise SourceError(
            f"fields.{name}.{key}: `{field.selector}` is not a valid selector: {error}."
        ) from None


def declaration(field: Field) -> str:
    """Summarize the parts of a field's definition whose change voids its rule.

    It is stored with the rule: "money pinned .price" for a pinned price with that selector. A
    field with `pinned: true` uses its selector exactly as written, and is never repaired.
    """
    return " ".join(
        filter(None, [field.type, "many" * field.many, "pinned" * field.pinned, field.selector])
    )


def written_template(schema: Schema) -> Template:
    """Return template 0, which has the source file's own selectors. Raises SourceError."""
    template = Template(number=0)
    for name, field in schema.fields.items():
        if locator := _written_locator(name, field):
            template.rules[name] = FieldRule(declaration(field), [locator])
    if schema.css:
        try:
            template.records = Locator("written", css=parse_css(schema.css).css)
        except ValueError as error:
            raise SourceError(f"css: `{schema.css}` is not a valid selector: {error}.") from None
    return template
