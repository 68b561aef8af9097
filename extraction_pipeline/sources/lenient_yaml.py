"""Read as text the unquoted values that YAML would mistake for its own syntax.

People write `css: #price` or `schedule: */5 * * * *` without quotes. Plain YAML would read the
first as a comment and refuse the second. `YamlFile` parses with this loader, which takes both as
they were meant.
"""

import re

import yaml

_ATTRIBUTE = r"\[[^\[\]\n]*\]"
# For each group of keys, the starts of values that YAML would misread, such as `#price`.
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
_PLACEHOLDER = re.compile(r" +(\{(?:page|cursor|date)\})")
# A URL inside [brackets] or {braces}, such as "https://a.example/?ids=1,2&p={page}". Plain YAML
# would end it at the `?`, the `{` or the comma.
_ADDRESS = re.compile(
    r"(?=[^\s,\]}]*[?{])(?:https?://|\$(?=\{)|[\w.-]+(?::\d+)?/)"
    r"(?:\{\w+\}|\[\w*\]|,(?![\s\]}]|https?://|\w+: )|[^\s,\[\]{}])+(?=[ ]*[,\]}\r\n])"
)
# In double quotes, the `\n` of `pages\new.html` would be a line break.
_WINDOWS_PATH = re.compile(
    r'"((?![^"\n]*\\(?:[\\"/]|u[\da-fA-F]{4}|x[\da-fA-F]{2}))[^"\n]*\\[^"\n]*\.\w{2,5})"'
)
# Captures the indentation of the next line that is neither blank nor a comment.
_NEXT_INDENT = re.compile(r"[^\n]*\n(?:[ ]*(?:#.*)?\r?\n)*( *)")


class LenientLoader(yaml.SafeLoader):
    """Load YAML, accepting unquoted selectors, schedules and URLs, and Windows paths."""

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
        text = found[found.lastindex or 0]
        return yaml.ScalarToken(text, False, start, self.get_mark(), "'")
