"""Read a source file or compare.yaml as people type it, and name the line of each mistake.

People write `css: #price` or `schedule: */5 * * * *` without quotes, and `LenientLoader` takes both
as they were meant. `YamlFile` remembers the line of every key. `explain` uses that to turn
Pydantic's errors into messages such as "kettles.yaml:2: unknown key `shedule`. Did you mean
`schedule`?".
"""

import difflib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from extraction_pipeline.errors import SourceError

MAX_BYTES = 5_000_000
MAX_DEPTH = 50
MAX_VALUES = 500_000  # after aliases are expanded

# Only under `fetch.body` do numbers keep their type, since they are sent to a server as JSON.
TYPED_BLOCK = ("fetch", "body")
JSON_SCALAR = re.compile(r"true|false|-?(?:0|[1-9]\d{0,17})(?:\.\d+)?")

Place = tuple[str | int, ...]

MAX_SHOWN = 10

# Text that looks like a CSS selector, such as ".price" or "h1", where a type was expected.
_SELECTOR = re.compile(r"[.#>]|^(?:h[1-6]|a|p|img|span|div)$")


_ATTRIBUTE = r"\[[^\[\]\n]*\]"
# For each group of keys, the starts of values that YAML would misread. Row by row, they match:
# 1. `*/5 * * * *` and `@daily`;
# 2. `#price` and `[itemprop=price]`;
# 3. `main #price`, where one word after " #" ends the line, and so is an id and no comment;
# 4. any other selector with brackets, such as `[hidden]` or `p[data-a='b, c']`;
# 5. JMESPath such as `@`, `[0].items` or `data.items[*]`.
_TEXT_STARTS = [
    ("schedule", r"\*[/ ]|@"),
    ("css|next|load_more|click|wait", r"#[A-Za-z_]|\[[\w:-]+[~|^$*]?="),
    ("css|next|load_more|click", r"[\w.][^\n#{},]*(?<! ) #[a-z][\w-]*[ ]*\r?$"),
    ("css|click|wait", rf"\[|[\w.][^\n#{{}},\[]*{_ATTRIBUTE}"),
    ("path", r"@|\[[\]*?\d]|[\w.]+\["),
]
# A value in block style, up to a " # comment" or the end of the line.
_IN_BLOCK = re.compile(r" +(.+?)(?= +#\s| *\r?$)", re.MULTILINE)
# A value inside {braces}, up to a comma, a closing brace, a comment or the end of the line.
_IN_FLOW = re.compile(
    rf" +((?:{_ATTRIBUTE}|\([^()\n]*\)|[^,\[\]{{}}\n])+?)(?= *(?:[,}}]|\r?$| #\s))", re.M
)
# A value such as `{page}`, which YAML would read as a mapping.
_PLACEHOLDER = re.compile(r" +(\{(?:page|cursor|date)\})")
# A URL inside [brackets] or {braces}, such as "https://a.example/?ids=1,2&p={page}". Plain YAML
# would end it at the `?`, the `{` or the comma.
_ADDRESS = re.compile(
    r"(?=[^\s,\]}]*[?{])(?:https?://|\$(?=\{)|[\w.-]+(?::\d+)?/)"
    r"(?:\{\w+\}|\[\w*\]|,(?![\s\]}]|https?://|\w+: )|[^\s,\[\]{}])+(?=[ ]*[,\]}\r\n])"
)
# A file's path in double quotes, where the `\n` of "pages\new.html" would be a line break. It must
# have a backslash and end in a suffix. Text with a deliberate escape, such as \\, \" or \u00e9, is
# left to YAML.
_WINDOWS_PATH = re.compile(
    r'"((?![^"\n]*\\(?:[\\"/]|u[\da-fA-F]{4}|x[\da-fA-F]{2}))[^"\n]*\\[^"\n]*\.\w{2,5})"'
)
# Captures the indentation of the next line that is neither blank nor a comment.
_NEXT_INDENT = re.compile(r"[^\n]*\n(?:[ ]*(?:#.*)?\r?\n)*( *)")


class YamlFile:
    """Parse a YAML file into `data`, or raise SourceError.

    Scalars stay text, so that `NO`, `0123` and `24.90` mean what was typed. Only those in
    `fetch.body` become numbers and booleans.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Place, int] = {}
        root = self._compose()
        self.data = None if root is None else self._build(root, ())

    def where(self, place: Sequence[str | int] = ()) -> str:
        """Return "file:line" for a key, or for its nearest parent that the file has."""
        nearest = tuple(place)
        while nearest and nearest not in self._lines:
            nearest = nearest[:-1]
        return f"{self.path}:{self._lines.get(nearest, 1)}"

    def _compose(self) -> yaml.Node | None:
        """Decode and parse the file into YAML nodes, or raise SourceError with advice."""
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise SourceError(
                    f"{self.path}: larger than {MAX_BYTES // 10**6} MB. "
                    "Move the addresses to a file named under `url_lists`."
                )
            content = self.path.read_bytes()
            text = content.decode(json.detect_encoding(content))
            root: yaml.Node | None = yaml.compose(_clean_pasted_text(text), LenientLoader)
        except UnicodeDecodeError as error:
            line = len(error.object[: error.end].splitlines())
            raise SourceError(f"{self.path}:{line}: not UTF-8. Save the file as UTF-8.") from None
        except OSError as error:
            raise SourceError(f"{self.path}: cannot be read: {error.strerror}.") from None
        except RecursionError:
            raise SourceError(f"{self.path}: nested over {MAX_DEPTH} deep; flatten it.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise SourceError(f"{self.path}:{line}: {_syntax_help(error)}") from None
        except yaml.YAMLError:
            raise SourceError(f"{self.path}: not a text file. Save it as UTF-8.") from None
        return root

    def _build(self, node: yaml.Node, place: Place) -> Any:
        self._lines.setdefault(place, node.start_mark.line + 1)
        if len(place) > MAX_DEPTH or len(self._lines) > MAX_VALUES:
            raise SourceError(
                f"{self.where(place)}: nested over {MAX_DEPTH} deep, or over {MAX_VALUES:,} "
                "values. Flatten it, or use fewer aliases."
            )
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, place)
        is_plain = isinstance(node, yaml.ScalarNode) and not node.style
        # This is true for ("fetch", "body", "page"), but not for ("fetch", "body") itself.
        is_inside_body = len(place) > 2 and place[:2] == TYPED_BLOCK
        if is_inside_body and is_plain and JSON_SCALAR.fullmatch(node.value):
            return json.loads(node.value)
        return None if node.tag.endswith(":null") else node.value

    def _build_mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise SourceError(f"{self.path}:{line}: a key must be text; put it in quotes.")
            if key.value in own:
                raise SourceError(f"{self.path}:{line}: `{key.value}` is given twice; keep one.")
            self._lines[(*place, key.value)] = line
            built = self._build(value, (*place, key.value))
            if key.tag.endswith(":merge") and isinstance(built, dict):
                inherited |= built
            else:
                own[key.value] = built
        return inherited | own


class LenientLoader(yaml.SafeLoader):
    """Load YAML, accepting unquoted selectors, schedules and URLs, and Windows paths.

    The public methods override those of PyYAML's scanner. There, `pointer` is the place in the
    text, and `flow_level` counts the [brackets] and {braces} that are open.
    """

    buffer: str  # all the text, since it is given a string

    def check_printable(self, data: str) -> None:
        """Check for unprintable characters only if the text has a NUL."""
        # Text pasted from a page can hold other stray control characters.
        if "\x00" in data:
            super().check_printable(data)

    def fetch_value(self) -> None:
        """Scan the colon after a key, and take an unquoted value such as a selector as text."""
        key = self.tokens[-1] if self.tokens else None
        super().fetch_value()
        if isinstance(key, yaml.ScalarToken) and (found := self._unquoted_value(key)):
            self.tokens.append(self._take(found))
            # As after any scalar, PyYAML must not take what follows on this line for a key.
            self.allow_simple_key = False

    def scan_plain(self) -> yaml.ScalarToken:
        """Scan an unquoted scalar, keeping a URL inside brackets whole."""
        found = _ADDRESS.match(self.buffer, self.pointer) if self.flow_level else None
        return self._take(found) if found else super().scan_plain()

    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        """Scan a quoted scalar, keeping the backslashes of a Windows path."""
        found = _WINDOWS_PATH.match(self.buffer, self.pointer)
        return self._take(found) if found else super().scan_flow_scalar(style)

    def _unquoted_value(self, key: yaml.ScalarToken) -> re.Match[str] | None:
        """Match the value after a key, if it is text that YAML would read as its own syntax."""
        if found := _PLACEHOLDER.match(self.buffer, self.pointer):
            return found
        starts = "|".join(start for keys, start in _TEXT_STARTS if key.value in keys.split("|"))
        if not (starts and re.compile(f" +(?:{starts})", re.M).match(self.buffer, self.pointer)):
            return None
        if self.flow_level:
            return _IN_FLOW.match(self.buffer, self.pointer)
        # A user's field may itself be called `next` or `path`. If indented keys follow, the "#"
        # after it starts a real comment.
        below = _NEXT_INDENT.match(self.buffer, self.pointer)
        has_block = below and key.start_mark and len(below[1]) > key.start_mark.column
        return None if has_block else _IN_BLOCK.match(self.buffer, self.pointer)

    def _take(self, found: re.Match[str]) -> yaml.ScalarToken:
        """Consume the matched text, and return it as a quoted scalar."""
        start = self.get_mark()
        self.forward(len(found[0]))
        # The value is the pattern's group, or the whole match if it has none.
        text = found[found.lastindex or 0]
        return yaml.ScalarToken(text, False, start, self.get_mark(), "'")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Suggest the known word that is closest to a mistyped one, or else list them all."""
    options = list(known)
    if close := difflib.get_close_matches(word.lower(), options, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Use one of: {', '.join(options)}."


def explain(error: ValidationError, model: type[BaseModel], file: YamlFile | None = None) -> str:
    """Describe the first validation errors, one on each line, with their places in the file."""
    lines = []
    for detail in error.errors()[:MAX_SHOWN]:
        where = f"{file.where(detail['loc'])}: " if file else ""
        lines.append(where + _sentence(detail, model))
    return "\n".join(lines)


def _clean_pasted_text(text: str) -> str:
    """Remove code fences, and no-break spaces around keys, from text that was pasted in."""
    text = re.sub(r"\r\n?", "\n", text)
    text = re.sub(r"(?m)^```\w*(?=\r?$)", "", text)
    return re.sub(r"(?m)^[ \xa0-]*(?:\w+:\xa0+)?", lambda m: m[0].replace("\xa0", " "), text)


def _syntax_help(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or ""
    if r"'\t'" in problem:
        return "a tab is not valid here in YAML. Use spaces."
    if "another document" in problem:
        return "a second `---` starts another document. Give each source a file of its own."
    return (
        f"not valid YAML: {problem}. Check the indentation, and put single quotes around "
        "a value with any of : # * ? [ ] { } in it."
    )


def _sentence(detail: ErrorDetails, model: type[BaseModel]) -> str:
    """Reword one Pydantic error for the author of a source file."""
    place = detail["loc"]
    name = ".".join(str(part) for part in place)
    match detail["type"]:
        case "extra_forbidden":
            return (
                f"unknown key `{name}`. {_key_advice(str(place[-1]), _block_at(model, place[:-1]))}"
            )
        case "literal_error" if place[-1] == "type" and _SELECTOR.search(str(detail["input"])):
            return f"`{name}` cannot be a selector. Write it as {{css: '{detail['input']}'}}."
        case "dict_type" if place[-1] == "fields":
            return f"`{name}` must be `name: type` pairs with no dashes, as in `price: price`."
        case "literal_error":
            known_values = detail["ctx"]["expected"].replace(" or ", ", ").replace("'", "")
            mend = suggestion(str(detail["input"]), known_values.split(", "))
            return f"`{name}` cannot be `{detail['input']}`. {mend}"
        case "missing":
            return f"`{name}` is missing; add it."
        case "model_type" | "dict_type":
            return f"`{name}` must be `key: value` pairs, indented or in {{braces}}."
        case "value_error":
            return f"`{name}`: {detail['ctx']['error']}." if name else f"{detail['ctx']['error']}."
    return f"`{name}`: {detail['msg'].replace('Input', 'it', 1)}."


def _key_advice(key: str, block: type[BaseModel]) -> str:
    """Suggest the block where an unknown key belongs, or the key that was meant."""
    known = block.model_fields
    homes = [
        name
        for name, declared in known.items()
        if name != "fields" and any(key in m.model_fields for m in _models_in(declared.annotation))
    ]
    # Name a block only if exactly one has this key, and no key here is spelled nearly like it.
    if len(homes) == 1 and not difflib.get_close_matches(key, known, cutoff=0.8):
        return f"It belongs under `{homes[0]}`, indented."
    return suggestion("css" if key == "selector" and "css" in known else key, known)


def _block_at(model: type[BaseModel], place: Sequence[str | int]) -> type[BaseModel]:
    """Return the class that validates the mapping at a place in the file."""
    steps = iter(place)
    for step in steps:
        if declared := model.model_fields.get(str(step)):
            model = next(_models_in(declared.annotation), model)
            if step == "fields":
                next(steps, None)  # the user's own name for a field
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the Pydantic classes in a type annotation, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
