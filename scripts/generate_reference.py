"""Write the reference of commands and source keys, and the editor's schema, from the code.

Run this after changing a command, an option or a key of source files. A test fails until you do.
"""

import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from extraction_pipeline.cli.app import SECTIONS, main
from extraction_pipeline.sources import json_schema
from extraction_pipeline.sources.source import Declaration

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by scripts/generate_reference.py. Edit the code, and run that script. -->"

COMMANDS_INTRODUCTION = """\
Every command is run as `extraction-pipeline [--data DIR] COMMAND`, and `COMMAND --help` prints its
entry on this page. With no SOURCE, a command takes all sources. A command that prints rows takes
`--format table`, `jsonl` or `csv`.

A TIME is in UTC unless it has an offset. Write it as `2026-01-31`, `2026-01-31T09:00`, `yesterday`
or an age such as `24h`.

Rows go to stdout, and everything else to stderr. The exit code is 1 if a source failed, and 2 for
bad usage. A visit that missed some pages or fields is only a warning, and exits with 0.
"""

KEYS_INTRODUCTION = """\
These are all the keys of a [source file](sources.md). A block is a mapping with keys of its own.
In place of a list you may write a single value, except for `choices`, `examples` and `steps`.
"""

# Each block of a source file, by its name in the JSON Schema: its heading, and what to say first.
BLOCKS = {
    "SourceFile": ("The top level", "A source needs `urls`, `url_lists` or `sitemaps`."),
    "Field": (
        "A field",
        "`price: price` is short for `price: {type: price}`. [Values](values.md) describes the "
        "types. The constraints, from `gt` on, apply to each item of a list. A value that breaks "
        "one is dropped, and listed in the table `rejections`.",
    ),
    "Example": ("An example", "See [Extract your own fields](own-fields.md)."),
    "Pagination": ("`paginate`", "See [Fetching](fetching.md#listings)."),
    "WholeSite": ("`whole_site`", "See [Fetching](fetching.md#whole-sites)."),
    "Follow": (
        "`follow`",
        "Besides these keys, it takes `fields`, `preset`, `model`, `examples` and `path`, as the "
        "top level does. See [Watch a shop](shops.md#add-the-fields-of-each-products-page).",
    ),
    "FetchOptions": ("`fetch`", "See [Fetching](fetching.md)."),
    "SignIn": ("`fetch.sign_in`", "See [Sign in](browser.md#sign-in)."),
    "Step": ("A browser step", "Each [step](browser.md#steps) takes exactly one action."),
    "CsvOptions": ("`csv`", "See [Tables](tables.md#a-csv-file-that-can-be-read-in-two-ways)."),
    "HoldOptions": ("`hold`", "See [held changes](history.md#held-changes)."),
    "LlmOptions": ("`llm`", "See [Use a language model](models.md)."),
    "MarkdownOptions": (
        "`markdown`",
        "The language model reads [Markdown](python.md#to_markdownhtml-).",
    ),
    "AlertOptions": ("`alerts`", "See [Get alerts](alerts.md)."),
    "TopicRule": ("A rule about a topic", "See [topics](alerts.md#topics)."),
}
TYPE_NAMES = {
    "string": "text",
    "integer": "integer",
    "number": "number",
    "boolean": "boolean",
    "array": "list",
    "object": "mapping",
}


def commands_page() -> str:
    """Return the page that describes every command and its options."""
    parts = ["# Commands", NOTICE, COMMANDS_INTRODUCTION.strip(), options_of(main)]
    for title, commands in SECTIONS.items():
        parts.append(f"## {title}")
        for command in commands:
            parts.extend(command_entry(command))
    return "\n\n".join(part for part in parts if part) + "\n"


def command_entry(command: click.Command, group: str = "") -> Iterator[str]:
    """Yield the paragraphs about a command, or about each command of a group."""
    name = f"{group} {command.name}".strip()
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from command_entry(subcommand, name)
        return
    _, *arguments = command.collect_usage_pieces(click.Context(command))
    yield f"### `{' '.join([name, *arguments])}`"
    # Click marks a paragraph that must not be wrapped with \b. Ours hold the examples.
    prose, _, examples = inspect.cleandoc(command.help or "").partition("\b\n")
    yield wrapped(" ".join(prose.split()))
    if examples:
        yield f"```sh\n{textwrap.dedent(examples)}\n```"
    yield options_of(command)


def options_of(command: click.Command) -> str:
    """Return a Markdown list of a command's options."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    return "\n".join(option_entry(each) for each in options if not is_row_format(each))


def is_row_format(option: click.Option) -> bool:
    """Return True for the `--format` that many commands share, which the introduction explains."""
    return option.name == "style" and option.default == "table"


def option_entry(option: click.Option) -> str:
    """Return the list item that describes an option."""
    usage = ", ".join([*option.opts, *option.secondary_opts])
    if isinstance(option.type, click.Choice):
        usage += " " + "|".join(option.type.choices)
    elif not option.is_flag:
        usage += " " + (option.metavar or option.type.name.split()[0].upper())
    text = re.sub(r"\s+\[default: (.*)\]", r" Default: \1.", option.help or "")
    if option.show_default:
        text += f" Default: `{option.default}`."
    if option.required:
        text += " Required."
    if option.multiple:
        text += " May be repeated."
    return list_item(f"`{usage}`: {text}")


def keys_page() -> str:
    """Return the page that describes every key of a source file."""
    schema = json_schema()
    blocks = {"SourceFile": schema, **schema["$defs"]}
    parts = ["# Source keys", NOTICE, KEYS_INTRODUCTION.strip()]
    for name, (heading, introduction) in BLOCKS.items():
        # A block with shorthands is a union, whose first member has the keys.
        block = blocks[name].get("anyOf", [blocks[name]])[0]
        repeated = Declaration.model_fields if name == "Follow" else ()
        entries = [
            key_entry(key, spec, key in block.get("required", ()))
            for key, spec in block["properties"].items()
            if key not in repeated
        ]
        parts += [f"## {heading}", wrapped(introduction), "\n".join(entries)]
    return "\n\n".join(parts) + "\n"


def key_entry(key: str, spec: dict[str, Any], is_required: bool) -> str:
    """Return the list item that gives a key's type, default and meaning."""
    facts = " or ".join(dict.fromkeys(type_names(spec)))
    default = spec.get("default")
    if is_required:
        facts += "; required"
    elif isinstance(default, str | int | float) and default != "":
        facts += f"; default `{str(default).lower()}`"
    return list_item(f"**`{key}`** ({facts}): {' '.join(spec['description'].split())}")


def type_names(spec: dict[str, Any]) -> list[str]:
    """Name what a key accepts, with a link wherever that is a block of further keys."""
    if members := spec.get("anyOf"):
        if members[0].get("items") == members[-1]:  # a list that may be written as one value
            return type_names(members[0])
        return [name for member in members for name in type_names(member)]
    if "$ref" in spec:
        heading, _ = BLOCKS[spec["$ref"].rpartition("/")[2]]
        anchor = re.sub(r"[^\w ]", "", heading.lower()).replace(" ", "-")
        return [f"[block](#{anchor})"]
    if "enum" in spec or "const" in spec:
        return [", ".join(f"`{choice}`" for choice in spec.get("enum") or [spec["const"]])]
    if spec["type"] == "null":
        return []
    inner = spec.get("items") or spec.get("additionalProperties")
    if isinstance(inner, dict) and inner.get("$ref", "").rpartition("/")[2] in BLOCKS:
        [link] = type_names(inner)
        return [f"{TYPE_NAMES[spec['type']]} of {link.replace('[block]', '[blocks]')}"]
    return [TYPE_NAMES[spec["type"]]]


def list_item(text: str) -> str:
    """Return the text as an item of a Markdown list."""
    return wrapped(f"- {text}", indent="  ")


def wrapped(text: str, indent: str = "") -> str:
    """Break a paragraph into lines, without splitting an option or an address."""
    return textwrap.fill(
        text, 110, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def generated_files() -> dict[Path, str]:
    """Return the text that each generated file should have."""
    return {
        ROOT / "docs/commands.md": commands_page(),
        ROOT / "docs/source-keys.md": keys_page(),
        ROOT / "data/sources/source.schema.json": json.dumps(json_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
