"""Read YAML as people type it, and remember the line of every key."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from extraction_pipeline.errors import SourceError
from extraction_pipeline.sources.yaml_file_yaml_scanner import LenientLoader

MAX_BYTES = 5_000_000
MAX_DEPTH = 50
MAX_VALUES = 500_000  # after aliases are expanded

# The one place where a number must stay a number, since a server reads it.
TYPED_BLOCK = ("fetch", "body")
JSON_SCALAR = re.compile(r"true|false|-?(?:0|[1-9]\d{0,17})(?:\.\d+)?")

Place = tuple[str | int, ...]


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
        if place[:-1][:2] == TYPED_BLOCK and is_plain and JSON_SCALAR.fullmatch(node.value):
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
