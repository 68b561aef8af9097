"""One table, written in each format."""

import csv
import io
import json
from html import escape

import openpyxl

from extraction_pipeline import inspect_page
from extraction_pipeline_tests.extraction.paths.documents import pdf
from extraction_pipeline_tests.fetching.sites import Answer

URL = "https://data.example/table"


def as_html(rows, language="", raw=False):
    def row(cells, tag):
        return f"<tr>{''.join(f'<{tag}>{c if raw else escape(c)}</{tag}>' for c in cells)}</tr>"

    table = row(rows[0], "th") + "".join(row(cells, "td") for cells in rows[1:])
    body = f"<body><h1>Register</h1><table>{table}</table></body>"
    return f'<!doctype html><html lang="{language}"><title>Register</title>{body}</html>'


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def as_json(rows):
    return json.dumps([dict(zip(rows[0], cells, strict=True)) for cells in rows[1:]])


def as_excel(rows, prepare=None):
    book = openpyxl.Workbook()
    for cells in rows:
        book.active.append(cells)
    if prepare:
        prepare(book)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def as_pdf(rows):
    return pdf(table=rows)


WRITERS = [as_html, as_csv, as_json, as_excel, as_pdf]


def read(content):
    return inspect_page(content, url=URL).records


def column(name, content):
    return [record[name] for record in read(content)]


def beside_names(heading, *cells):
    """Make a table of one column of interest, with a column that names its rows."""
    return [["Name", heading], *([f"Item {chr(65 + n)}", cell] for n, cell in enumerate(cells))]


def served(body, media_type="application/octet-stream"):
    return Answer(body, headers={"Content-Type": media_type})
