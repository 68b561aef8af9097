"""Small JSON replies, feeds and PDFs, and visits to them with no network."""

import json
from datetime import UTC, datetime, timedelta

from fpdf import FPDF

from extraction_pipeline.extraction import Learned, PageSet, Reader
from extraction_pipeline.page import Page
from extraction_pipeline.sources import schema_of

URL = "https://shop.example/data"
FIELDS = {"sku": "text", "name": "text", "price": "price"}
KETTLES = [
    {"sku": "K1", "name": "Steel Kettle", "price": 24.9},
    {"sku": "K2", "name": "Glass Kettle", "price": 39},
    {"sku": "K3", "name": "Copper Kettle", "price": 89.5},
]


def page_of(content, url=URL, **more):
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    body = content.encode() if isinstance(content, str) else content
    return Page(body, url, **{"kind": "html" if body.startswith(b"<") else "text"} | more)


def rss(*titles):
    items = "".join(
        f"<item><title><![CDATA[{title}]]></title><link>https://blog.example/{title[0]}</link>"
        "<pubDate>Tue, 03 Mar 2026 09:30:00 +0100</pubDate><category>tea</category></item>"
        for title in titles
    )
    channel = f"<channel><title>Tea Blog</title>{items}</channel>"
    return f'<?xml version="1.0" encoding="UTF-8"?><rss version="2.0">{channel}</rss>'


def pdf(lines=(), table=(), **style):
    document = FPDF()
    document.add_page()
    document.set_font("helvetica", size=11)
    for line in lines:
        document.cell(text=line, h=8, new_x="LMARGIN", new_y="NEXT")
    if table:
        with document.table(table, **style):
            pass
    return bytes(document.output())


class Visits:
    """Reads one address again and again, as runs do."""

    def __init__(self, fields=FIELDS, **more):
        self.schema = schema_of(fields, **{"many": True} | more)
        self.learned, self.known = Learned(), {}
        self.now = datetime(2026, 3, 1, tzinfo=UTC)

    def read(self, content, **more):
        self.now += timedelta(days=1)
        reader = Reader(self.schema, "main", self.learned)
        page = page_of(content, fetched_at=self.now, **more)
        self.reading = reader.read_pages(PageSet.of(page, self.known))[URL]
        reader.remember()
        self.repairs = {each.field: each.selectors_after[0] for each in reader.repairs}
        if self.reading.whole and not self.reading.unread:
            self.known = {URL: self.reading.records}
        return [record.values for record in self.reading.records]

    def column(self, name, content, **more):
        return [values.get(name, "unread") for values in self.read(content, **more)]
