"""`extract` with the caller's own client, in an event loop, and for classes of any shape."""

import asyncio
import json
import subprocess
import sys
import threading
from decimal import Decimal
from types import SimpleNamespace

import anthropic
import openai
import pytest
from google import genai
from pydantic import BaseModel, RootModel

from extraction_pipeline import Derived, ExtractionError, PipelineError, extract, extract_async
from extraction_pipeline_tests.extraction.llm.pages import FIELDS, KETTLE, URL, honest
from extraction_pipeline_tests.extraction.llm.scripted_server import Body, Fail, Say

PAGE = "<h1>Steel Kettle</h1><p>$24.90</p>"
PRICE = Decimal("24.90")


@pytest.mark.parametrize(
    "make",
    [
        lambda url: openai.OpenAI(api_key="own", base_url=url),
        lambda url: anthropic.Anthropic(api_key="own", base_url=url),
        lambda url: genai.Client(api_key="own", http_options={"base_url": url}),
    ],
)
def test_the_caller_s_client_is_used(server, make):
    server.script(Fail(503), KETTLE)
    found = extract(PAGE, FIELDS, client=make(server.url), model="team/large")
    assert (found.data["price"], found.input_tokens > 0) == (PRICE, True)
    assert "own" in str(server.requests[1].headers)
    assert "team/large" in f"{server.requests[1].path} {server.requests[1].body}"


@pytest.mark.parametrize(
    "reply", [KETTLE, f"```json\n{json.dumps(KETTLE)}\n```", SimpleNamespace(content=str(KETTLE))]
)
def test_a_chat_function_gets_the_schema_in_its_messages(reply):
    heard = []
    found = extract(PAGE, FIELDS, client=lambda messages: heard.append(messages) or reply)
    assert found.data["price"] == PRICE
    [[system, user]] = heard
    assert ('"properties"' in system["content"], "$24.90" in user["content"]) == (True, True)


async def chat(messages):
    return KETTLE


@pytest.mark.parametrize(
    ("client", "message"),
    [(lambda _: 1 / 0, "ZeroDivisionError"), (chat, "extract_async"), ("gpt", "cannot be a str")],
)
def test_a_client_that_cannot_work_is_explained(client, message):
    with pytest.raises(PipelineError, match=message):
        extract(PAGE, FIELDS, client=client)


def test_many_extractions_wait_on_the_loop_at_once():
    async def main():
        barrier = asyncio.Barrier(20)

        async def together(messages):
            await asyncio.wait_for(barrier.wait(), 60)
            return honest(SimpleNamespace(page=messages[-1]["content"]))["records"][0]

        pages = (f"<h1>Item {n}</h1><p>${n}.50</p>" for n in range(20))
        return await asyncio.gather(*(extract_async(p, FIELDS, client=together) for p in pages))

    assert [each.data["price"] for each in asyncio.run(main())] == [n + 0.5 for n in range(20)]


def test_an_asynchronous_sdk_client_works(server):
    server.script(KETTLE)
    client = openai.AsyncOpenAI(api_key="own", base_url=server.url)
    assert asyncio.run(extract_async(PAGE, FIELDS, client=client, model="x")).data["price"] == PRICE


def test_cancelling_cancels_the_request():
    cancelled = threading.Event()

    async def main():
        async def slow(messages):
            task.cancel()
            try:
                await asyncio.sleep(60)
            finally:
                cancelled.set()

        task = asyncio.create_task(extract_async(PAGE, FIELDS, client=slow))
        await asyncio.wait([task])
        return await asyncio.to_thread(cancelled.wait, 30)

    assert asyncio.run(main())


FIRST_USE = """
import asyncio, sys
from extraction_pipeline import extract_async

async def main():
    asked = {"model": "openai/x", "model_url": sys.argv[1]}
    calls = (extract_async("<h1>Steel Kettle</h1>", {"name": "text"}, **asked) for _ in range(12))
    print({each.data["name"] for each in await asyncio.gather(*calls)})

asyncio.run(main())
"""


def test_a_program_s_first_calls_may_be_concurrent(server):
    server.script(Say({"name": "Steel Kettle"}, delay=0.1))
    done = subprocess.run([sys.executable, "-c", FIRST_USE, server.url], capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"{'Steel Kettle'}", b"")


class Section(BaseModel):
    title: str
    sections: list["Section"] = []


class Sheet(BaseModel):
    specs: dict[str, int]
    grid: list[list[Decimal]] = []
    size: tuple[int, str] | None = None
    contents: Section | None = None


AS_ASKED = {
    "specs": [{"key": "Watts", "value": "3000"}, {"key": "Volts", "value": "110"}],
    "grid": [{"items": ["1.5", "many", "2.5"]}, {"items": ["9.5"]}],
    "size": {"item_1": "30", "item_2": "cm"},
}
AS_PLAIN_JSON = {
    "specs": {"Watts": 3000, "Volts": 110},
    "grid": [[1.5, "many", 2.5], [9.5]],
    "size": [30, "cm"],
}


@pytest.mark.parametrize("said", [AS_ASKED, AS_PLAIN_JSON])
def test_a_class_of_any_shape_is_extracted_and_grounded(said):
    reply = {**said, "contents": {"title": "Care", "sections": [{"title": "Descaling"}]}}
    text = "Watts: 3000\n\nVolts: 230\n\n1.5 or 2.5, 9.5\n\n30 cm\n\nCare\n\nDescaling"
    found = extract(text, Sheet, format="text", client=lambda _: reply)
    assert found.data == Sheet(
        specs={"Watts": 3000},
        grid=[["1.5", "2.5"], ["9.5"]],
        size=(30, "cm"),
        contents=Section(title="Care", sections=[Section(title="Descaling")]),
    )
    assert {rejection.value for rejection in found.rejections} == {"many", "110"}


def test_a_root_model_is_extracted():
    reply = {"items": ["Steel Kettle", "Iron Pan"]}
    assert extract(PAGE, RootModel[list[str]], client=lambda _: reply).data.root == ["Steel Kettle"]


@pytest.mark.parametrize(
    ("shape", "reply", "kept"),
    [
        (list[list[int]], [[1, "x"], [2]], [[1], [2]]),
        (dict[str, int], {"a": 1, "b": "x"}, {"a": 1}),
        (dict[str, list[int]], {"a": [1, "x", 2]}, {"a": [1, 2]}),
        (list[dict[str, int]], [{"a": 1, "b": "x"}, {"b": 2}], [{"a": 1}, {"b": 2}]),
    ],
)
def test_a_root_model_may_come_as_plain_json(shape, reply, kept):
    found = extract("a 1\nb 2", RootModel[shape], format="text", client=lambda _: reply)
    assert (found.data.root, len(found.rejections)) == (kept, 1)


class Copied(BaseModel):
    name: str
    summary: str


class Written(BaseModel):
    name: str
    summary: Derived[str]
    moods: Derived[list[str]] | None = None


def test_a_field_that_is_written_says_so():
    reply = {"name": "Steel Kettle", "summary": "A cheap kettle.", "moods": ["calm"]}
    assert extract(PAGE, Written, client=lambda _: reply).data == Written(**reply)
    fields = {"name": "text", "summary": {"derived": True}}
    assert extract(PAGE, fields, client=lambda _: reply).data["summary"] == "A cheap kettle."
    with pytest.raises(ExtractionError, match=r"`derived: true`.*Derived\[str\]"):
        extract(PAGE, Copied, client=lambda _: reply)


def test_a_context_that_the_model_completes_is_derived():
    def read(country):
        reply = {"name": "Steel Kettle", "country": "Canada"}
        fields = {"name": "text", "country": country}
        return extract(PAGE, fields, context={"country": "CA"}, client=lambda _: reply)

    assert read({"derived": True}).data["country"] == "Canada"
    copied = read("text")
    assert copied.data["country"] == "CA"
    assert "`derived: true`" in copied.rejections[0].reason


@pytest.mark.parametrize("name", ["logo", "mainImage", "haupt_bild"])
def test_a_field_for_a_picture_shows_the_model_pictures(name):
    def copy(messages):
        return {name: "/k.jpg" if "k.jpg" in messages[1]["content"] else ""}

    found = extract(f"{PAGE}<img src=/k.jpg alt=Kettle>", {name: "url"}, url=URL, client=copy)
    assert found.data[name].endswith("/k.jpg")


def test_markdown_options_decide_what_the_model_sees():
    footer = "<footer>Call 555 0100 <a href='/a?utm_source=x'>About</a><img src=/k.jpg></footer>"
    fields, reply = {"name": "text", "phone": "text"}, {"name": "Steel Kettle", "phone": "555 0100"}
    heard = []

    def read(**markdown):
        asked = {"client": lambda messages: heard.append(messages[1]["content"]) or reply}
        return extract(PAGE + footer, fields, url=URL, markdown=markdown, **asked).data

    assert "phone" not in read()
    assert read(header_footer=True, links=True, images=True, clean_urls=False) == reply
    for words in ("Call 555", "utm_source=x", "k.jpg"):
        assert [words in prompt for prompt in heard] == [False, True]


def test_the_caller_s_anthropic_client_is_given_room_to_think(server, monkeypatch):
    monkeypatch.setenv("EXTRACTION_MODEL_CONTEXT", "200000")
    thought = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm.", "signature": ""}],
        "stop_reason": "max_tokens",
        "usage": {"input_tokens": 100, "output_tokens": 8192},
    }
    server.script(Body(thought), KETTLE)
    client = anthropic.Anthropic(api_key="own", base_url=server.url)
    assert extract(PAGE, FIELDS, client=client, model="thinker").data["price"] == PRICE
    assert server.requests[1].body["max_tokens"] > 21_334  # which the SDK thinks takes too long


@pytest.mark.parametrize(
    "control",
    ["<button aria-controls=more>Details</button>", "<a role=tab href=#more>Details</a>", ""],
)
def test_a_hidden_panel_is_read_if_a_control_opens_it(server, control):
    server.script(KETTLE)
    markup = f"<h1>Steel Kettle</h1>{control}<div id=more hidden><p>$24.90</p></div>"
    found = extract(markup, FIELDS, model="vllm/any", model_url=server.url)
    assert ("$24.90" in server.requests[0].page) is bool(control)
    assert found.data.get("price") == (PRICE if control else None)
