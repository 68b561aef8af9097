"""The model reads only what changed, and the result is that of a fresh reading."""

import json
import re
from dataclasses import replace
from functools import partial
from itertools import count
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.extraction.llm import Answers
from extraction_pipeline.sources import schema_of
from extraction_pipeline_tests.extraction.llm.advisories import (
    FIXES,
    ITEM,
    LAYOUTS,
    LISTING,
    NESTED,
    Fix,
    analyst,
    document,
)
from extraction_pipeline_tests.extraction.llm.pages import page, reasons
from extraction_pipeline_tests.extraction.llm.scripted_server import Fail

SHAPES = {"listing": LISTING, "nested": NESTED}
DATED = schema_of(ITEM | {"release": "text"}, many=True, key=["id"])
TEN = [Fix(number) for number in range(10)]
every_layout = pytest.mark.parametrize("layout", LAYOUTS)
both_shapes = pytest.mark.parametrize("schema", SHAPES.values(), ids=SHAPES)


class Watcher:
    """Reads a page visit after visit, with a model that words things anew each time."""

    def __init__(self, server, extractor, folder, schema, wavers=True):
        self.server, self.extractor, self.schema, self.wavers = server, extractor, schema, wavers
        self.answers, self.previous, self.visits = Answers(Archive(folder), {}), [], count()

    def read(self, shown, model=None, **options):
        mood = "!" * next(self.visits) * self.wavers
        self.server.script(model or partial(analyst, mood=mood))
        self.server.requests.clear()
        self.reading = self.extractor(**options).read(
            shown, self.schema, previous=self.previous, answers=self.answers
        )
        self.previous = self.reading.records
        values = [record.values for record in self.reading.records]
        return values[0]["fixes"] if "fixes" in self.schema.fields else values

    @property
    def sent(self):
        return "\n".join(request.page for request in self.server.requests)


@pytest.fixture
def watch(server, extractor, tmp_path):
    return partial(Watcher, server, extractor, str(tmp_path / "answers"))


def edited(fixes, at, **changes):
    return [replace(fix, **changes) if number == at else fix for number, fix in enumerate(fixes)]


def differing(before, after):
    return [new["id"][-1] for old, new in zip(before, after, strict=True) if old != new]


@every_layout
@both_shapes
def test_a_new_number_derives_that_record_again_and_no_other(watch, layout, schema):
    watcher, fixes = watch(schema), TEN
    after = watcher.read(document(fixes, layout))
    for at in (0, 4, 9):
        fixes = edited(fixes, at, score=9.8)
        before, after = after, watcher.read(document(fixes, layout))
        assert (before[at]["severity"], after[at]["severity"]) == ("low", "high")
        assert differing(before, after) == [str(at)]
        assert watcher.sent.count("CVE-") == 1
        assert (watcher.reading.whole, watcher.reading.unread) == (True, {})


@every_layout
@both_shapes
def test_a_change_outside_the_records_sends_none_of_them(watch, layout, schema):
    watcher = watch(schema)
    before = watcher.read(document(TEN, layout))
    assert watcher.read(document(TEN, layout, notice="We are hiring.")) == before
    assert ("We are hiring." in watcher.sent, "CVE-" in watcher.sent) == (True, False)


@every_layout
@both_shapes
def test_removing_and_reordering_records_costs_no_call(watch, layout, schema):
    watcher = watch(schema)
    before = watcher.read(document(TEN, layout))
    assert watcher.read(document(TEN[:0:-1], layout)) == before[:0:-1]
    assert "CVE-" not in watcher.sent


@every_layout
@both_shapes
def test_a_new_record_leaves_its_neighbours_as_they_were(watch, layout, schema):
    watcher = watch(schema)
    before = watcher.read(document(TEN, layout))
    after = watcher.read(document([*TEN[:5], Fix(77), *TEN[5:]], layout))
    assert after.pop(5)["id"] == "CVE-2026-1077"
    assert after == before
    assert watcher.sent.count("CVE-") <= 2


EDITS = st.tuples(
    st.sampled_from(["score", "part", "add", "remove", "move", "notice", "release"]),
    st.integers(0, 99),
)


@settings(
    max_examples=25,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from([LISTING, NESTED, DATED]),
    st.integers(1, 8),
    st.lists(st.lists(EDITS, min_size=1, max_size=3), min_size=1, max_size=3),
)
def test_after_any_edits_the_records_are_those_of_a_fresh_reading(
    watch, layout, schema, size, visits
):
    watcher, fixes, options = watch(schema, wavers=False), TEN[:size], {}
    watcher.read(document(fixes, layout))
    numbers = count(20)
    for edits in visits:
        for kind, number in edits:
            at = number % len(fixes)
            if kind == "score":
                fixes = edited(fixes, at, score=number / 10)
            elif kind == "part":
                fixes = edited(fixes, at, part=["cache", "router", "shell"][number % 3])
            elif kind == "add":
                fixes.insert(number % (len(fixes) + 1), Fix(next(numbers), "codec"))
            elif kind == "remove" and len(fixes) > 1:
                del fixes[at]
            elif kind == "move":
                fixes.append(fixes.pop(at))
            elif kind in ("notice", "release"):
                options[kind] = f"{18 + number}.0"
        watcher.read(document(fixes, layout, **options))
        fresh = watch(schema, wavers=False)
        assert len(fresh.read(document(fixes, layout, **options))) == len(fixes)
        assert [r.values for r in watcher.reading.records] == [r.values for r in fresh.previous]
        assert watcher.reading.whole


# Layouts in which a record has no element of its own, or its name does not open it.
LOOSE = {
    "name last": ("<div>{}</div>", "<div class=case>{paragraphs}<span>Ref {id}</span></div>"),
    "flat": ("<div>{}</div>", "<p><b>{id}</b></p>{paragraphs}"),
    "titled": ("<div>{}</div>", "<h3>A case</h3>{paragraphs}<p>Id: {id}</p>"),
    "nested lists": ("<ol>{}</ol>", "<li>{id}<ul>{items}</ul></li>"),
    "line breaks": ("<div>{}</div>", "{id}: {breaks}<br><br>"),
    "preformatted": ("<pre>{}</pre>", "{id}\n{lines}\n\n"),
}
CASE = {"id": {"required": True}, "words": {"derived": True}}


class Docket:
    """Generates cases whose paragraphs often name other cases, and edits them at random."""

    def __init__(self, layout, seed):
        self.layout, self.random, self.numbers = layout, Random(seed), count(100)
        self.cases = {}
        for _ in range(self.random.choice([1, 2, 3, 8])):
            self.add()

    def paragraph(self):
        words, other = f"Words w{next(self.numbers)}z here.", self.random.choice(list(self.cases))
        mentions = [f"{words} See {other} too.", f"{other} too. {words}"]
        return self.random.choice([words] * 6 + mentions)

    def add(self):
        paragraphs = self.cases[f"K-{next(self.numbers)}"] = []
        paragraphs += [self.paragraph() for _ in range(self.random.randint(1, 3))]

    def edit(self):
        name = self.random.choice(list(self.cases))
        kind, own = self.random.choice(["add", "move", "edit", "more", "less"]), self.cases[name]
        if kind == "add":
            self.add()
        elif kind == "move":
            self.cases[name] = self.cases.pop(name)
        elif kind == "edit":
            own[self.random.randrange(len(own))] = self.paragraph()
        elif kind == "more":
            own.append(self.paragraph())
        elif len(own) > 1:
            own.pop(self.random.randrange(len(own)))

    def page(self):
        around, case = LOOSE[self.layout]
        body = "".join(
            case.format(
                id=name,
                paragraphs="".join(f"<p>{each}</p>" for each in own),
                items="".join(f"<li>{each}</li>" for each in own),
                breaks="<br>".join(own),
                lines="\n".join(own),
            )
            for name, own in self.cases.items()
        )
        return page(f"<h1>Cases</h1><p>All of them.</p>{around.format(body)}<p>The end.</p>")

    def records(self, shown=None):
        """Return each case with its marked words, or only with those in the text `shown`."""
        records = []
        for name, own in self.cases.items():
            words = [w for w in re.findall(r"w\d+z", " ".join(own)) if not shown or w in shown]
            if words and (not shown or re.search(rf"{name}(?! too)", shown)):
                records.append({"id": name, "words": " ".join(words)})
        return records


@pytest.mark.parametrize("layout", LOOSE)
@pytest.mark.parametrize("seed", range(6))
def test_a_mention_of_another_record_leaves_no_value_stale_and_no_order_wrong(watch, layout, seed):
    fixes = {"type": "object", "many": True, "key": ["id"], "fields": CASE}
    nested = schema_of({"title": "text", "fixes": fixes})
    watcher = watch(nested if seed % 2 else schema_of(CASE, many=True, key=["id"]))
    docket = Docket(layout, f"{layout} {seed}")

    def model(request):
        records = docket.records(request.page)
        return {"title": "Cases", "fixes": records} if seed % 2 else {"records": records}

    for _ in range(5):
        assert watcher.read(docket.page(), model) == docket.records()
        docket.edit()
        docket.edit()


def test_a_record_whose_place_is_in_doubt_does_not_make_a_distant_edit_dear(watch):
    watcher, docket = watch(schema_of(CASE, many=True, key=["id"])), Docket("line breaks", 0)
    docket.cases = {f"K-{n}": [f"Words w{n}z here."] for n in range(10, 22)}
    docket.cases["K-11"].append("K-14 too. Words w1z here.")

    def visit():
        return watcher.read(docket.page(), lambda sent: {"records": docket.records(sent.page)})

    visit()
    docket.cases["K-19"] = ["Words w2z here."]
    assert visit() == docket.records()
    assert "K-14" not in watcher.sent


def test_a_removed_record_s_name_does_not_take_the_new_text_of_another(watch):
    watcher, docket = watch(schema_of(CASE, many=True, key=["id"])), Docket("flat", 0)
    docket.cases = {f"K-{n}": [f"Words w{n}z here."] for n in range(1, 7)}
    watcher.read(docket.page(), lambda request: {"records": docket.records(request.page)})
    del docket.cases["K-3"]
    docket.cases["K-2"].append("See K-3 too. Words w9z here.")
    schema, answers = watcher.schema, watcher.answers
    recalled = watcher.extractor().recall(docket.page(), schema, answers)
    assert [record.values["id"] for record in recalled.records] == ["K-1", "K-4", "K-5", "K-6"]


def test_a_page_s_one_record_is_read_from_the_lines_that_changed(watch):
    watcher = watch(schema_of({"name": "text", "fee": "price", "towns": {"many": True}}))
    clauses = "".join(f"<p>Clause {letter} stays as it is.</p>" for letter in "abcdefghijklmn")

    def model(request):
        fee, towns = re.search(r"\$\d+", request.page), re.findall("Leeds|York", request.page)
        return {"name": "Terms", "fee": fee[0] if fee else "", "towns": towns}

    def visit(fee, *towns):
        offices = "".join(f"<p>We are in {town}.</p>" for town in towns)
        shown = page(f"<h1>Terms</h1><p>The fee is {fee}.</p>{clauses}{offices}")
        [record] = watcher.read(shown, model)
        return record["fee"], record["towns"]

    visit("$5", "Leeds", "York")
    assert visit("$7", "Leeds", "York") == ("7.00", ["Leeds", "York"])
    assert "Clause c" not in watcher.sent
    assert visit("$7", "Leeds") == ("7.00", ["Leeds"])


def test_a_value_whose_label_changed_is_not_confirmed(watch):
    watcher = watch(schema_of({"name": "text", "opens": "date"}))
    clauses = "".join(f"<p>Clause {letter} stays as it is.</p>" for letter in "abcdefghijklmn")
    for label, said in (("Opens on", "2027-03-04"), ("Closed on", "")):
        shown = page(f"<h1>Fair</h1><p>{label}</p><p>2027-03-04</p>{clauses}")
        [record] = watcher.read(shown, {"name": "Fair", "opens": said})
    assert (record, list(watcher.reading.unread)) == ({"name": "Fair"}, ["opens"])


def test_a_new_answer_is_taken_though_it_quotes_the_same_words(read, watch):
    fields = {"name": {"required": True}, "remote": "boolean", "gist": {"derived": True}}
    watcher = watch(schema_of(fields))

    def visit(verb, remote):
        shown = page(f"<h1>Flaw</h1><p>It {verb} be exploited remotely.</p>")
        said = {"remote": remote, "remote evidence": "exploited remotely", "gist": remote}
        return watcher.read(shown, {"name": "Flaw", "gist evidence": "remotely", **said})[0]

    assert visit("cannot", "no") == {"name": "Flaw", "remote": False, "gist": "no"}
    assert visit("can", "yes") == {"name": "Flaw", "remote": True, "gist": "yes"}
    assert visit("may", "") == {"name": "Flaw", "remote": None, "gist": None}


def test_a_shelf_of_other_items_is_no_part_of_the_text(watch):
    watcher = watch(schema_of({"name": {"required": True}, "gist": {"derived": True}}))
    for other in ("Teapot", "Mug"):
        shelf = f"<section><h2>Related products</h2><p>{other}</p></section>"
        shown = page(f"<h1>Kettle</h1><p>It boils.</p>{shelf}")
        assert watcher.read(shown, {"name": "Kettle", "gist": other})[0]["gist"] == "Teapot"
    assert not watcher.sent


def test_items_keep_their_values_while_the_whole_page_is_read_for_a_summary(watch):
    watcher = watch(schema_of({"release": "text", "about": {"derived": True}, "fixes": FIXES}))
    before = watcher.read(document(TEN))

    def skips_one(request):
        reply = analyst(request, mood="?")
        return reply | {"about": "New", "fixes": reply["fixes"][1:]}

    after = watcher.read(document(edited(TEN, 3, part="shell")), skips_one)
    assert differing(before, after) == ["3"]
    assert watcher.previous[0].values["about"] == "New"


def test_the_rule_holds_for_a_list_inside_a_listing(watch):
    watcher = watch(schema_of({"name": {"required": True}, "fixes": FIXES}, many=True))

    def visit(part, mood):
        groups = {"Alpha": TEN[:3], "Beta": edited(TEN[3:6], 1, part=part)}
        items = {n: "".join(f"<li>{f.id}: {f.text}</li>" for f in own) for n, own in groups.items()}
        shown = page("".join(f"<section><h2>{n}</h2><ul>{items[n]}</ul></section>" for n in items))

        def model(request):
            records = [
                {"name": name, "fixes": [{"id": fix.id, "gist": fix.part + mood} for fix in own]}
                for name, own in groups.items()
                if name in request.page
            ]
            return {"records": records}

        watcher.read(shown, model)
        return [fix["gist"] for record in watcher.previous for fix in record.values["fixes"]]

    visit("parser", "")
    assert visit("shell", "!") == ["parser"] * 4 + ["shell!", "parser"]
    assert "Alpha" not in watcher.sent


def test_a_record_that_moves_under_another_heading_is_read_with_it(watch):
    def shown(open_fixes, closed):
        lists = [
            "".join(f"<li>{f.id}: {f.text} Score {f.score}</li>" for f in each)
            for each in (open_fixes, closed)
        ]
        return page("<h1>All</h1><h2>Open</h2><ul>{}</ul><h2>Closed</h2><ul>{}</ul>".format(*lists))

    watcher = watch(LISTING)
    before = watcher.read(shown(TEN[:5], TEN[5:]))
    assert differing(before, watcher.read(shown(TEN[:4], TEN[4:]))) == ["4"]
    assert ("## Closed" in watcher.sent, "## Open" in watcher.sent) == (True, False)


@both_shapes
def test_a_table_of_contents_is_not_taken_for_the_records(watch, schema):
    contents = "".join(f"<br><a href=#{fix.id}>{fix.id}</a>" for fix in TEN)

    def unscored(request):
        return json.loads(json.dumps(analyst(request)).replace('"score"', '"other"'))

    watcher = watch(schema)
    watcher.read(document(TEN, "headings", notice=contents), unscored)
    after = watcher.read(document(edited(TEN, 2, score=9.9), "headings", notice=contents), unscored)
    assert [fix["severity"] for fix in after].index("high") == 2


def test_an_edited_record_that_the_model_leaves_out_is_not_removed(watch):
    def blind(request):
        reply = analyst(request)
        listed = reply.get("records") or reply.get("fixes") or []
        listed[:] = [fix for fix in listed if fix["id"] != TEN[2].id]
        return reply

    for schema in SHAPES.values():
        watcher = watch(schema)
        before = watcher.read(document(TEN))
        after = watcher.read(document(edited(TEN, 2, part="shell")), blind)
        if schema.many:
            assert "left out 1 known record" in watcher.reading.problem
        else:
            assert after == before
            assert "left out this item" in reasons(watcher.reading)[0]
        assert watcher.read(document(edited(TEN, 2, part="cache")))[2]["gist"].startswith("cache")


def test_a_line_that_passes_for_a_record_out_of_context_is_not_added(watch):
    watcher = watch(LISTING)
    before = watcher.read(document(TEN))

    def gullible(request):
        return analyst(request) if "CVE-" in request.page else {"records": [{"id": "Sale"}]}

    assert watcher.read(document(TEN, notice="Sale"), gullible) == before


def test_a_failed_request_keeps_the_unchanged_records_and_confirms_no_other(watch):
    watcher = watch(LISTING)
    before, changed = watcher.read(document(TEN)), document(edited(TEN, 9, score=9.8))
    assert watcher.read(changed, Fail(400)) == before[:9]
    assert not watcher.reading.whole
    assert differing(before, watcher.read(changed)) == ["9"]


def test_a_new_field_derives_no_other_again_but_a_new_description_does(watch):
    watcher = watch(LISTING)
    before = watcher.read(document(TEN))
    watcher.schema = schema_of(ITEM | {"team": "text"}, many=True, key=["id"])
    assert watcher.read(document(TEN))[0]["gist"] == before[0]["gist"]
    gist = {"gist": {"derived": True, "description": "in two words"}}
    watcher.schema = schema_of(ITEM | gist, many=True, key=["id"])
    assert watcher.read(document(TEN))[0]["gist"] != before[0]["gist"]


@pytest.mark.parametrize(
    "markup",
    [
        "<table><tr><td>K-1<td>open<tr><td colspan=2>It {}.</table>",
        "<p>K-2: one<br>K-3: two<br>K-1: three<br>It {}.</p>",
        "<div><p>See K-1.</p><i>Ref K-2</i></div><div><p>It {}.</p><i>Ref K-1</i></div>",
    ],
)
def test_a_record_s_text_may_stand_apart_from_its_name(watch, markup):
    watcher = watch(schema_of({"id": "text", "gist": {"derived": True}}, many=True))

    def model(request):
        gist = "leaks" if "leaks" in request.page else "works"
        names = dict.fromkeys(re.findall(r"K-\d\b(?!\.)", request.page))
        return {"records": [{"id": name, "gist": gist} for name in names]}

    for verb in ("works", "leaks"):
        records = watcher.read(page(f"<h1>Cases</h1>{markup.format(verb)}"), model)
        assert records[-1] == {"id": "K-1", "gist": verb}
