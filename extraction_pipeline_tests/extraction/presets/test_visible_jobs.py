"""Job postings without structured data."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.common.values import Locale
from extraction_pipeline.extraction.presets.job_pay import read_pay
from extraction_pipeline_tests.extraction.presets.pages import json_ld
from extraction_pipeline_tests.extraction.presets.posts import read_as

URL = "https://work.example/4711"
SECTIONS = """<h2>Responsibilities</h2><ul><li>Taste tea</li><li>Lead remote tastings</li></ul>
    <h2>Requirements</h2><ul><li>Three years of full-time experience in the trade</li></ul>
    <h2>Benefits</h2><ul><li>A learning budget of $1,500 per year</li></ul>
    <a href="/apply">Apply now</a>"""
SIMILAR = """<section><h2>Similar jobs</h2><div><h3><a href="/4712">Packer</a></h3>
    <p class="company">Box Ltd</p><p class="location">Cork, Ireland</p>
    <p>Salary: €30,000 a year</p><p>Part-time</p></div></section>"""


def job(head, rest=SECTIONS, **options):
    body = f"<nav><a href=/>Jobs</a></nav><main>{head}{rest}{SIMILAR}</main>"
    return read_as("job", body, URL, **options)


def salary(found):
    return found["salary_min"], found["salary_max"], found["salary_period"]


def test_labelled_facts_are_read_whole():
    found = job(
        """<h1>Tea Taster</h1><dl><dt>Employer</dt><dd>Brew Co</dd><dt>Location</dt><dd>York</dd>
        <dt>Hours</dt><dd>Full-time</dd><dt>Workplace</dt><dd>Remote</dd>
        <dt>Salary</dt><dd>£30,000 to £40,000 per annum</dd><dt>Date posted</dt>
        <dd>31 January 2026</dd><dt>Closing date</dt><dd>1 March 2026</dd></dl>"""
    )
    assert found == {
        "title": "Tea Taster",
        "company": "Brew Co",
        "location": "York",
        "remote": True,
        "employment_type": "full time",
        "salary_min": "30000.00",
        "salary_min_currency": "GBP",
        "salary_max": "40000.00",
        "salary_max_currency": "GBP",
        "salary_period": "year",
        "posted": "2026-01-31",
        "closes": "2026-03-01",
        "url": URL,
    }


def test_what_the_posting_does_not_say_comes_from_no_other_job_and_no_sentence():
    found = job("<h1>Tea Taster</h1>")
    assert {name for name, value in found.items() if value} == {"title", "url"}


@pytest.mark.parametrize(
    ("title", "head", "company", "location"),
    [
        (
            "Tea Taster at Brew Co",
            "<h1>Tea Taster</h1><p>Austin, TX · Full-time</p>",
            "Brew Co",
            "Austin, TX",
        ),
        (
            "Job Application for Tea Taster at Brew Co",
            '<h1 class="app-title">Tea Taster</h1><span class="company-name">at Brew Co</span>'
            '<div class="location">Little Snoring</div>',
            "Brew Co",
            "Little Snoring",
        ),
        (
            "Brew Co - Tea Taster",
            "<h2>Tea Taster</h2><div>Lisbon / Berlin</div><p><b>About Brew Co</b></p>",
            "Brew Co",
            "Lisbon / Berlin",
        ),
        (
            "Tea Taster | Board",
            '<h1>Careers</h1><h2>Tea Taster</h2><a href="/company/7">Brew Co</a><p>📍 York, UK</p>',
            "Brew Co",
            "York, UK",
        ),
        (
            "Tea Taster",
            "<h1>Tea Taster</h1><p>Brew Co — York, England</p>",
            "Brew Co",
            "York, England",
        ),
        (
            "",
            "<h1>Tea Taster</h1><p><b>Company:</b> Brew Co<br><b>Location:</b> York<br></p>",
            "Brew Co",
            "York",
        ),
    ],
)
def test_employer_and_place_as_boards_and_tracking_systems_show_them(
    title, head, company, location
):
    found = job(head, title=title)
    assert (found["title"], found["company"], found["location"]) == (
        "Tea Taster",
        company,
        location,
    )


@pytest.mark.parametrize(
    ("language", "body", "expected"),
    [
        (
            "de",
            "<h1>Teetester (m/w/d)</h1><ul><li>Aufguss GmbH</li><li>Standort: Kassel</li>"
            "<li>Vollzeit</li></ul><h3>Ihre Aufgaben</h3><h3>Wir bieten</h3>"
            "<p>Gehalt: 45.000 - 55.000 € brutto pro Jahr</p><button>Jetzt bewerben</button>",
            ("Aufguss GmbH", "Kassel", "full time", "45000.00", "55000.00", "year"),
        ),
        (
            "fr",
            "<h1>Dégustateur H/F</h1><p>Entreprise : Infusion</p><p>Lieu : Nantes (44)</p>"
            "<p>CDD</p>"
            "<p>Salaire : à partir de 2 100 € par mois</p><h2>Vos missions</h2>"
            "<h2>Profil recherché</h2><a href=/p>Postuler</a>",
            ("Infusion", "Nantes (44)", "temporary", "2100.00", None, "month"),
        ),
        (
            "ja",
            "<h1>茶の鑑定士</h1><table><tr><th>会社名</th><td>株式会社お茶</td></tr>"
            "<tr><th>仕事内容</th><td>茶の鑑定</td></tr><tr><th>勤務地</th><td>京都府宇治市</td></tr>"
            "<tr><th>雇用形態</th><td>正社員</td></tr>"
            "<tr><th>給与</th><td>年収400万円～600万円</td></tr>"
            "</table><a href=/p>応募する</a>",
            ("株式会社お茶", "京都府宇治市", "full time", "4000000", "6000000", "year"),
        ),
    ],
)
def test_postings_in_other_languages(language, body, expected):
    found = job(body, "", language=language)
    *facts, low, high, period = expected
    assert [found[name] for name in ("company", "location", "employment_type")] == facts
    assert [end and float(end) for end in salary(found)[:2]] == [
        e and float(e) for e in (low, high)
    ]
    assert found["salary_period"] == period


PAY = [
    ("$95,000+", "95000.00", None, None),
    ("$95k+ per year", "95000.00", None, "year"),
    ("From £12.50 an hour", "12.50", None, "hour"),
    ("$95,000 or more", "95000.00", None, None),
    ("ab 4200 € im Monat", "4200.00", None, "month"),
    ("Up to $120,000 a year", None, "120000.00", "year"),
    ("$60k – $70k", "60000.00", "70000.00", None),
    ("£85-110k", "85000.00", "110000.00", None),
    ("$20/hr - $25/hr", "20.00", "25.00", "hour"),
    ("between $80,000 and $90,000 annually", "80000.00", "90000.00", "year"),
    ("€3,000 per month", "3000.00", "3000.00", "month"),
    ("$90,000 + bonus", "90000.00", "90000.00", None),
]


@pytest.mark.parametrize(("text", "low", "high", "period"), PAY)
def test_pay_is_read_alike_from_the_page_and_from_markup(text, low, high, period):
    assert salary(job(f"<h1>Taster</h1><p>Salary: {text}</p>")) == (low, high, period)
    declared = {"@type": "JobPosting", "title": "Taster", "baseSalary": {"value": text}}
    assert salary(job(json_ld(declared), "")) == (low, high, period)


def test_a_declared_figure_that_the_page_shows_as_a_minimum_has_no_maximum():
    pay = {"currency": "USD", "value": {"value": 95000, "unitText": "YEAR"}}
    declared = json_ld({"@type": "JobPosting", "title": "Taster", "baseSalary": pay})
    assert salary(job(f"{declared}<h1>Taster</h1><p>$95,000+</p>")) == ("95000.00", None, "year")


def test_a_salary_for_each_of_several_places_is_not_extracted():
    ranges = "<p>Pay in Austin: $80,000 - $90,000</p><p>Pay in Boston: $95,000 - $99,000</p>"
    assert "salary_min" not in job("<h1>Taster</h1>", SECTIONS + ranges)


@pytest.mark.parametrize(
    ("text", "pay"),
    [
        ("$18 per hour - 40 hours per week", (18, 18, "hour")),
        ("£12 per hour and 28 days holiday", (12, 12, "hour")),
        ("$90,000 and 401k", (90_000, 90_000, None)),
        ("$20/hr - 25/hr", (20, 25, "hour")),
        ("between $20 and $25 per hour", (20, 25, "hour")),
        ("$60 - 70k a year", (60_000, 70_000, "year")),
    ],
)
def test_a_bare_number_ends_a_range_only_if_it_counts_the_same(text, pay):
    found = read_pay(text, Locale())
    assert (float(found.low), float(found.high), found.period) == pay


def test_hybrid_work_is_not_remote():
    assert job("<h1>Taster</h1><p>Hybrid remote · Full-time</p>")["remote"] is None


@pytest.mark.parametrize(
    "body",
    [
        "<h1>Open positions</h1>"
        + 4 * "<div><h2><a href=/1>Taster</a></h2><a href=/a>Apply</a></div>",
        "<h1>Work with tea</h1>" + 3 * f"<div><h2>Taster</h2>{SECTIONS}</div>",
        "<h1>Tea course</h1><h2>Requirements</h2><p>None.</p><a href=/apply>Apply now</a>",
        "<h1>Kettle</h1><p>$24.90</p><h2>Benefits</h2><h2>Requirements</h2>",
    ],
    ids=["list", "several postings", "course", "product"],
)
def test_a_page_of_another_kind_gives_no_record(body):
    assert job(body, "") is None


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"$€k+-–,.0159 万İ", "to", "up to", "/hr", "000"])).map("".join))
def test_no_text_gives_a_range_that_runs_backwards(text):
    pay = read_pay(text, Locale())
    assert not (pay and pay.low and pay.high) or float(pay.low) <= float(pay.high)


def test_a_department_is_no_title_and_the_rest_of_a_label_is_no_place():
    found = job("<h1>Engineering</h1><h2 class=job-title>Taster</h2><h3>Location & Work Style</h3>")
    assert (found["title"], found["location"]) == ("Taster", None)
