"""Bring a selector set that an earlier release stored into today's format."""

from copy import deepcopy
from typing import Any

Stored = dict[str, Any]


def to_format_2(stored: Stored) -> Stored:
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
    """Join a correction of a preset, which was stored apart, to the one that its selectors had."""
    for correction in corrections:
        is_same = all(correction[name] == overruling[name] for name in ("field", "url", "value"))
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
