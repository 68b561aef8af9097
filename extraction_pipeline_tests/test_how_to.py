"""The tutorial and the how-to pages give what they show when they are followed from top to bottom.

A block of HTML that starts with a comment is served at the address in it, or saved under that
name. A block of YAML that starts with a path is saved there. A table that follows a sentence with
`latest.NAME` or `history.NAME` in it shows some columns of that table.
"""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from extraction_pipeline_tests.projects import FETCH, eventually, free_port, page
from extraction_pipeline_tests.test_manual import ROOT, code_in, commands_in

ORIGIN = "https://shop.example"
STEPS = re.compile(
    r"^```(?P<language>\w+)\n(?P<code>(?s:.*?))^```"
    r"|`(?P<table>(?:latest|history)\.\w+)`.*\n(?:.+\n)*\n(?P<rows>(?:\|.*\n)+)",
    re.MULTILINE,
)


def comparable(output):
    """Leave out what differs between runs: times, the folder, and the widths of columns."""
    output = re.sub(r"\d{4}-\d\d-\d\d [\d:]{8}|Visit of .*|Wrote .*|---+", "", output)
    return sorted(" ".join(line.split()) for line in output.splitlines() if line.strip())


def check_table(project, table, shown):
    names, _, *rows = (line.strip("| ").split(" | ") for line in shown.splitlines())
    columns = ", ".join(f"{name}::VARCHAR" for name in names)
    assert project.sql(f"SELECT {columns} FROM {table} ORDER BY ALL") == list(map(tuple, rows))


@pytest.mark.parametrize("name", ["shops", "own-fields", "corrections", "backfills"])
def test_a_how_to_page(name, project, shop, monkeypatch):
    monkeypatch.chdir(project.data.parent)
    text = (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8").replace(ORIGIN, shop.url)
    printed, tables = "", 0
    for step in STEPS.finditer(text):
        language, code = step["language"], step["code"]
        if step["table"]:
            check_table(project, step["table"], step["rows"])
            tables += 1
        elif language == "html":
            place = code.split()[1]
            if place.startswith(shop.url):
                shop.pages[place.removeprefix(shop.url)] = page(code)
            else:
                Path(place).write_text(page(code), encoding="utf-8")
        elif language == "yaml" and code.startswith("# data/"):
            Path(code.split()[1]).write_text(code + yaml.dump({"fetch": FETCH}), encoding="utf-8")
        elif language == "sh":
            for words in commands_in(code):
                no_delay = ["--delay", "0"] if words[0] == "add" else []
                printed = project.cli(*words, *no_delay).stdout
        elif language == "text":
            assert comparable(printed) == comparable(code)
    assert tables == text.count("\n| name |")


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_the_tutorial(tmp_path):
    """Type every command but those that install the package and start the UI."""
    port, tutorial = free_port(), tmp_path / "tutorial.md"
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    tutorial.write_text(text.replace("8765", str(port)), encoding="utf-8")
    _, write_shop, _, add, run, query, change, _, break_shop = code_in(tutorial, "sh")
    added, ran, queried, changed, alert, _, failed = code_in(tutorial, "text")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    terminal = {"text": True, "stdout": subprocess.PIPE, "env": os.environ | {"PATH": path}}

    def output_of(commands):
        shell = ["sh", "-c", f"exec 2>&1\n{commands}"]
        return comparable(subprocess.run(shell, cwd=tmp_path, **terminal).stdout)

    (tmp_path / "shop").mkdir()
    output_of(write_shop)
    server = subprocess.Popen([sys.executable, "serve.py"], cwd=tmp_path / "shop", **terminal)
    try:
        eventually(lambda: is_listening(port))
        steps = {add: added, run: ran, query: queried, change: changed, break_shop: failed}
        for commands, shown in steps.items():
            assert output_of(commands) == comparable(shown)
    finally:
        server.terminate()
    assert set(comparable(alert)) < set(comparable(server.communicate()[0]))
