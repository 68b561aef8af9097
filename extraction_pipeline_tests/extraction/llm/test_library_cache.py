"""`extract` with a cache learns a template once, and heals it."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import pytest
from bs4 import BeautifulSoup

from extraction_pipeline import PipelineError, extract
from extraction_pipeline_tests.extraction.llm import advisories
from extraction_pipeline_tests.extraction.llm.pages import FIELDS

COLOURED = FIELDS | {"colour": "text"}


def product(number, more=""):
    return f"<h1 class=name>Kettle {number}</h1><p class=price>${20 + number}.50</p>{more}"


def redesigned(number):
    return (
        f"<section><div class=x1><span class=x2>Kettle {number}</span></div>"
        f"<div class=x3><b>${20 + number}.50</b></div></section>"
    )


def copy_product(request):
    patterns = {"name": r"Kettle \d+", "price": r"\$[\d.]+", "colour": "Red|Blue"}
    return {
        n: found[0] if (found := re.search(p, request.page)) else "" for n, p in patterns.items()
    }


@pytest.fixture
def read(server, tmp_path):
    server.script(copy_product)
    return partial(extract, model="vllm/any", model_url=server.url, cache=tmp_path / "cache")


def prices_of(read, template, numbers, with_urls=True):
    def price(number):
        url = f"https://shop.example/{number}" if with_urls else ""
        found = read(template(number), COLOURED, url=url)
        assert found.data["name"] == f"Kettle {number}"
        return found.data["price"] - Decimal("20.50")

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(price, numbers))


@pytest.mark.parametrize("with_urls", [True, False])
def test_twenty_pages_at_once_cost_one_call_and_a_redesign_heals(server, read, with_urls):
    assert prices_of(read, product, range(20), with_urls) == list(range(20))
    assert len(server.requests) == 1
    assert prices_of(read, redesigned, range(10, 30), with_urls) == list(range(10, 30))
    assert len(server.requests) <= 3


def test_other_processes_use_and_heal_it_with_no_model(read, tmp_path):
    read(product(1), FIELDS, url="https://shop.example/1")
    code = (
        "from extraction_pipeline import extract\n"
        f"options = dict(schema={FIELDS!r}, cache={str(tmp_path / 'cache')!r})\n"
        f"for page, n in ({product(2)!r}, 2), ({redesigned(1)!r}, 1), ({redesigned(3)!r}, 3):\n"
        "    print(extract(page, url=f'https://shop.example/{n}', **options).data['price'])"
    )
    command = [sys.executable, "-c", code]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    for child in children:
        assert child.communicate()[0].split() == ["22.50", "21.50", "23.50"]


def test_a_field_that_the_first_page_lacks_is_learned_where_it_appears(server, read):
    assert read(product(1), COLOURED).data["colour"] is None
    assert "not asked" in read(product(2), COLOURED).unread["colour"]
    for number, colour in enumerate(["Red", "Blue"], 3):
        assert read(product(number, f"<i>{colour}</i>"), COLOURED).data["colour"] == colour
    assert len(server.requests) == 2


def test_examples_teach_once_whether_or_not_they_are_given_again(tmp_path):
    read = partial(extract, schema=FIELDS, cache=tmp_path)
    example = {"name": "Kettle 1", "price": 21.5}
    read(product(1), examples=example)
    assert read(product(2), examples=example).data["price"] == Decimal("22.50")
    assert read(product(3)).data["price"] == Decimal("23.50")


def test_a_known_address_sends_only_its_changed_records(server, read):
    server.script(advisories.analyst)
    fixes = [advisories.Fix(number) for number in range(8)]
    for score in (3.1, 9.8):
        fixes[5] = advisories.Fix(5, score=score)
        found = read(advisories.content(fixes), advisories.ITEM, many=True, url=advisories.URL)
    assert [fix["severity"] for fix in found.data] == ["low"] * 5 + ["high", "low", "low"]
    assert server.requests[-1].page.count("CVE-") == 1


def test_results_carry_evidence_and_cost(read, monkeypatch):
    monkeypatch.setenv("EXTRACTION_MODEL_PRICES", "1/2")
    first, second = (read(BeautifulSoup(product(number), "lxml"), FIELDS) for number in (1, 2))
    assert first.cost == (first.input_tokens + 2 * first.output_tokens) / 1e6 > 0
    assert (second.cost, second.input_tokens) == (0, 0)
    assert second.evidence["price"].method == "selectors"
    assert (first.evidence["price"].snippet, second.evidence["price"].snippet) == (
        "$21.50",
        "$22.50",
    )


def test_evidence_stays_with_its_record_when_another_is_dropped():
    rows = "".join(f"<li><b>Pot {n}</b> <i>${n}.00</i></li>" for n in (5, 1, 7))
    fields = {
        "name": {"css": "b"},
        "price": {"type": "price", "css": "i", "gt": 2, "required": True},
    }
    found = extract(f"<ul>{rows}</ul>", fields, many=True)
    names = [record["name"] for record in found.data]
    assert names == [each["name"].snippet for each in found.evidence] == ["Pot 5", "Pot 7"]


def test_a_damaged_cache_is_learned_anew_and_a_file_is_refused(read, tmp_path):
    read(product(1), FIELDS)
    for path in (tmp_path / "cache").rglob("*.zst"):
        path.write_bytes(path.read_bytes()[:9])
    assert read(product(1), FIELDS).data["price"] == Decimal("21.50")
    (tmp_path / "file").touch()
    with pytest.raises(PipelineError, match="Give a folder"):
        read(product(1), FIELDS, cache=tmp_path / "file")
