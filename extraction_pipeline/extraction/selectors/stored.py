"""Define the stored form of what is learned about a source's pages, and load and migrate it.

A `SelectorSet` has a `Template` for each layout. A template has a `FieldRule` for each field. A
rule has several `Locator`s, such as the CSS ".price" or the label "Price:", and a `FieldProfile`.
These classes are the stored format, so renaming an attribute needs a migration.
"""

from copy import deepcopy
from typing import Any, Literal

import msgspec
from msgspec import Struct

from extraction_pipeline.errors import NewerFormatError, PipelineError
from extraction_pipeline.page import PriceRole

FORMAT_VERSION = 2
# As a locator's `attribute`: the element's text without that of its children.
OWN_TEXT = "::text"
# As a locator's `then`: the label's sibling itself.
ITSELF = ":scope"

Stored = dict[str, Any]

LocatorKind = Literal[
    "written",  # by the user
    "label",  # the words before the value, or its column's heading
    "attribute",  # itemprop, a test id, ARIA, an id
    "class",
    "structure",  # the path from a named element
    "position",  # the same, by counting
    "data",  # JSON-LD, or the state of the page's scripts
    "meta",  # a meta tag, or the title
    "address",  # the page's own URL
    "role",  # a former price beside today's, in a layout that has not shown one yet
]


class Substring(Struct, frozen=True, omit_defaults=True):
    """Say which part of a text is the value."""

    after: str = ""  # the literal text before the value
    skip: int = 0  # how many earlier occurrences of `after` to pass
    until: str = ""  # the literal text that ends the value
    through: int = 0  # how many occurrences of `until` the value itself has
    optional: bool = False  # `after` and `until` are at the very ends, and may be missing


class Locator(Struct, frozen=True, omit_defaults=True):
    """Describe one way to find a value."""

    kind: LocatorKind
    css: str = ""  # `:scope` stands for the record's element
    xpath: str = ""
    path: tuple[str, ...] = ()  # into JSON
    attribute: str = ""  # the name of the attribute that has the value
    label: str = ""  # the text of the label, whose element `css` finds
    up: int = 0  # how many levels to climb from the label
    then: str = ""  # CSS for the value, within the next sibling after that climb
    # If set, search every sibling until one starts with this text. "" means until the next heading.
    stop: str | None = None
    column: str = ""  # the heading of the table column to read
    substring: Substring | None = None
    split: str = ""  # what separates the items of a list within one text
    weight: float = 1.0
    unique: bool = True  # it matched one place only when it was learned
    # It finds a repetition of the value, which confirms but does not decide.
    confirming: bool = False
    variant: int = 0  # a field may have several forms in one layout, as a price has in a sale
    fallback: bool = False  # it counts only where the others find nothing

    @property
    def is_metadata(self) -> bool:
        """Return True if it reads something other than the page's visible text."""
        return self.kind in ("data", "meta", "address")

    @property
    def identifies(self) -> bool:
        """Return True if it picks out one element, and does not merely count its way there."""
        return self.unique and self.kind != "position"


class FieldProfile(Struct, omit_defaults=True):
    """Record what a field looked like when it was last known to be right.

    Reading uses it to check a value, and healing uses it to find the field in another layout.
    """

    snippet: str = ""  # the HTML around the value, cut short
    samples: list[Any] = []
    words: list[str] = []  # from its element's class, id or similar attribute
    label: str = ""  # the text of its label
    tag: str = ""  # its element's tag name
    flags: list[str] = []  # "struck" or "hidden", if its value was shown that way when learned
    role: PriceRole | None = None  # what kind of amount it is, such as today's price
    is_other_amount: bool = False  # where `role` is not known: it is a fee, a saving or the like
    places: list[str] | None = None  # such as "in_sidebar"; None if that was not yet stored
    # The `amount_signature` of other amounts on the page, which must not be taken for this field.
    lookalikes: list[str] = []
    phrases: dict[str, bool] = {}  # this site's own ways to say yes and no
    size: int = 1  # items in a list
    by_heading: bool = False  # it stood close to the page's main heading
    linked: bool = False  # it was the text of one link
    spaced: bool = False  # its inline parts are separate words, as in "<b>Red</b><b>Large</b>"
    completes: bool = False  # it was learned with whole texts, where a card cuts them short
    subheadings: bool = False  # the headings within a list count among its items
    misleading: list[str] = []  # metadata that is named like the field but had another value


class FieldRule(Struct, omit_defaults=True):
    """Say how one field is read in one layout."""

    declared: str  # the field's type and selector; when they are edited, the rule is void
    locators: list[Locator]
    # None until a written selector has matched.
    profile: FieldProfile | None = None

    @property
    def own(self) -> list[Locator]:
        """Return the locators that can supply the value, and do not only confirm it."""
        return [locator for locator in self.locators if not locator.confirming]


class ListContainer(Struct, frozen=True):
    """Describe an element around a listing, and what it holds besides the records."""

    css: str
    letters: int
    links: int


class Template(Struct, omit_defaults=True):
    """Describe one layout of a source's pages."""

    number: int  # learned templates count from 1; 0 is made of the user's own selectors
    url: str = ""  # the page it was learned from
    rules: dict[str, FieldRule] = {}
    landmarks: list[str] = []  # CSS of elements near the values, by which the layout is recognized
    prose: int = 0  # characters of text outside links, in the main content of that page
    records: Locator | None = None  # the first element of each record of a listing
    span: int = 1  # how many sibling elements a record takes at most
    containers: list[ListContainer] = []  # innermost first
    places: list[str] | None = None  # such as "sponsored", if the trusted records stood there


class Correction(Struct, frozen=True):
    """Record what the user said that one record's page shows."""

    field: str
    url: str
    record: dict[str, Any]  # the values that tell it from the other records of a listing
    value: Any  # None where the page shows none
    rejected: Any = None  # what was read instead
    key: str = ""  # of the record, if a preset reads it


class SelectorSet(Struct):
    """Hold all that is learned for one schema."""

    format_version: int = FORMAT_VERSION
    # "one" or "many", then the `css` of the records. When that is edited, the templates are void.
    listing: str = ""
    templates: list[Template] = []  # oldest first
    taught: list[str] = []  # digests of the example values that have been used
    pinned: list[str] = []  # the names of the fields that must not be repaired
    corrections: list[Correction] = []
    # With a preset: the fields for which selectors only fill in where the preset finds no value.
    gaps: list[str] = []


def load_selector_set(stored: Stored | None) -> SelectorSet:
    """Parse and migrate a stored set. Raises an error if it is damaged or too new."""
    found = stored.get("format_version", 1) if stored else FORMAT_VERSION
    if isinstance(found, int) and found > FORMAT_VERSION:
        raise NewerFormatError("The stored selector set", found, FORMAT_VERSION)
    try:
        current = _to_format_2(stored) if stored and found == 1 else stored
        return msgspec.convert(current or {}, SelectorSet)
    except (msgspec.ValidationError, AttributeError, KeyError, TypeError) as error:
        raise PipelineError(
            f"The stored selector set is damaged ({error}). Go back to an earlier version with "
            "`selectors rollback`."
        ) from None


def dump_selector_set(state: SelectorSet) -> Stored:
    """Return plain JSON, which is equal to itself after it has been stored and loaded."""
    dumped: Stored = msgspec.json.decode(msgspec.json.encode(state))
    return dumped


def upgraded(sets: dict[str, Stored]) -> dict[str, Stored]:
    """Return stored sets as they are dumped today, so that an upgrade alone changes none."""
    return {name: dump_selector_set(load_selector_set(stored)) for name, stored in sets.items()}


def _to_format_2(stored: Stored) -> Stored:
    """Return a copy of a set of format 1, whose keys were not the names that the code uses."""
    migrated: Stored = deepcopy(stored) | {"format_version": 2}
    for template in migrated.get("templates", ()):
        _rename(template, frames="containers")
        for rule in template.get("rules", {}).values():
            _rename(rule, golden="profile")
            for locator in rule["locators"]:
                _rename(locator, cut="substring", echo="confirming")
            if profile := rule.get("profile"):
                _rename(profile, decoys="lookalikes")
                _translate_flags(profile)
    for overruling in migrated.pop("overrulings", ()):
        _add_correction(migrated.setdefault("corrections", []), overruling)
    return migrated


def _add_correction(corrections: list[Stored], overruling: Stored) -> None:
    """Merge a preset's correction, which format 1 stored apart, into the list of corrections."""
    for correction in corrections:
        is_same = all(correction[name] == overruling[name] for name in ("field", "url", "value"))
        # Only a correction that was already merged has a "key", so each takes one merge.
        if is_same and "key" not in correction:
            correction |= overruling
            return
    corrections.append(overruling | {"record": {}})


def _rename(entry: Stored, **names: str) -> None:
    for old, new in names.items():
        if old in entry:
            entry[new] = entry.pop(old)


def _translate_flags(profile: Stored) -> None:
    """Replace the two flags that stood for an amount's role, before roles were stored."""
    flags = set(profile.get("flags", ()))
    profile["is_other_amount"] = "side" in flags
    if "former" in flags:
        flags.add("struck")
    profile["flags"] = sorted(flags - {"side", "former"})
