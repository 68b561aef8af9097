"""`preset: document` keeps every paragraph, and leaves the menus out."""

import textwrap

import pytest
from fpdf import FPDF

from extraction_pipeline import ExtractionError, extract
from extraction_pipeline.common.diffs import changed_parts
from extraction_pipeline_tests.fetching.sites import Answer, html

FEES = "A fee of five pounds is due on the first day of each month, and it is never paid back."
CARE = "We take due care of your data, and we keep it for no longer than the law lets us keep it."
MENU = "<nav><a href=/>Home</a> <a href=/shop>Shop</a></nav>"


def text_of(content, **options):
    return extract(content, "document", **options).data["text"]


def test_a_page_gives_its_title_and_its_paragraphs():
    body = f"""{MENU}<h1>Terms<a href=#top>¶</a></h1><p>{FEES}</p>
        <div id=cookies-notice><h2>Cookies</h2><p>We use cookies. {CARE}</p></div>
        <p>Up to 2<sup>31</sup> <a href=/rows>rows</a>.</p>
        <div><a rel=prev href=/a>Back</a> Chapter 2 <a rel=next href=/b>Next</a></div>
        <div class=footer>Built on 3 May</div>"""
    assert extract(html(body, "Terms | Acme 4.2"), "document").data == {
        "title": "Terms",
        "text": f"# Terms\n\n{FEES}\n\n## Cookies\n\nWe use cookies. {CARE}\n\nUp to 2^31 rows.",
    }


@pytest.mark.parametrize("kind", ["text", "markdown"])
def test_wrapping_a_text_anew_is_no_change(kind):
    def wrapped(width, newline):
        lines = ["Licence", "", *textwrap.wrap(f"{FEES} {CARE}", width), "", "- One", "- Two"]
        return extract(newline.join(lines), "document", format=kind).data

    expected = {"title": "Licence", "text": f"Licence\n\n{FEES} {CARE}\n\n- One\n- Two"}
    assert wrapped(60, "\n") == wrapped(79, "\r\n") == expected


def test_a_pdf_has_paragraphs_and_no_running_head():
    class Terms(FPDF):
        def header(self):
            self.set_font("Helvetica", size=9)
            self.cell(text=f"Acme terms, page {self.page_no()}", new_x="LMARGIN")
            self.ln(12)

    def printed(clauses):
        pdf = Terms()
        pdf.add_page()
        for size, text in [(18, "Terms"), *((11, clause) for clause in clauses)]:
            pdf.set_font("Helvetica", size=size)
            pdf.multi_cell(0, 5, text, new_x="LMARGIN", align="L")
            pdf.ln(4)
        return text_of(bytes(pdf.output()))

    clauses = [f"Clause {number}. {FEES} {CARE} {FEES}" for number in range(30)]
    before = printed(clauses)
    assert before == "\n\n".join(["## Terms", *clauses])
    [part] = changed_parts("text", before, printed([CARE, *clauses]))
    assert (part["old"], part["new"]) == (None, CARE)


def test_a_wall_is_no_document():
    with pytest.raises(ExtractionError):
        text_of(html("<p>Please verify that you are a human to continue.</p>", "Acme"))


def test_a_notice_in_unknown_words_is_held(project, shop):
    shop.pages["/"] = html(f"<h1>Terms</h1>{f'<p>{FEES}</p>' * 20}")
    project.declare(urls=[shop.url], preset="document")
    project.visit()
    shop.pages["/"] = html("<h1>Terms</h1><p>The hamsters are resting.</p>")
    assert project.visit() == []


def test_a_whole_manual_is_watched_within_its_folder(project, shop):
    def chapter(title, *links, words=FEES):
        anchors = "".join(f"<li><a href={link}>{link}</a></li>" for link in links)
        return html(f"{MENU}<h1>{title}</h1><p>{words}</p><nav><ul>{anchors}</ul></nav>", title)

    shop.pages |= {
        "/shop": chapter("Shop"),
        "/docs/": chapter("Manual", "a/intro.html", "b/intro.html", "licence.txt"),
        "/docs/a/intro.html": chapter("Introduction", "privacy.html"),
        "/docs/a/privacy.html": chapter("Privacy"),
        "/docs/b/intro.html": chapter("Introduction", words=CARE),
        "/docs/licence.txt": Answer(f"Licence\n\n{CARE}", headers={"Content-Type": "text/plain"}),
    }
    project.declare(urls=[f"{shop.url}/docs/"], preset="document", whole_site=True)
    assert sorted(key.removeprefix(shop.url) for key, _ in project.visit()) == sorted(
        shop.pages.keys() - {"/shop"}
    )
    shop.pages["/docs/a/privacy.html"] = chapter("Privacy", "new.html", words=CARE)
    shop.pages["/docs/a/new.html"] = chapter("New")
    assert [change[1] for change in project.visit()] == ["added", "text"]
    assert project.rows("changes")[-1]["parts"] == [
        {"path": "text[Privacy]", "old": FEES, "new": CARE}
    ]
