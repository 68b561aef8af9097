import pytest

from extraction_pipeline_tests.extraction.presets.pages import URL, columns, json_ld, read, values

JOB = {
    "@type": "JobPosting",
    "title": "Tea Taster",
    "hiringOrganization": {"@type": "Organization", "name": "Brew Co"},
    "jobLocation": [
        {"address": {"addressLocality": "York", "addressCountry": {"name": "GB"}}},
        {"address": "Cork"},
    ],
    "jobLocationType": "TELECOMMUTE",
    "employmentType": ["PART_TIME", "FULL_TIME"],
    "baseSalary": {
        "currency": "GBP",
        "value": {"minValue": 30000, "maxValue": "40000", "unitText": "YEAR"},
    },
    "datePosted": "2026-01-31",
    "validThrough": "2026-03-01T00:00",
}
TAGS = """<meta property="og:type" content="article"><meta property="og:title" content="On tea">
    <meta property="og:site_name" content="The Leaf">"""


def test_a_job_is_read_whole():
    assert values(json_ld(JOB), preset="job") == {
        "title": "Tea Taster",
        "company": "Brew Co",
        "location": "Cork; York, GB",
        "remote": True,
        "employment_type": "full time, part time",
        "salary_min": "30000.00",
        "salary_min_currency": "GBP",
        "salary_max": "40000.00",
        "salary_max_currency": "GBP",
        "salary_period": "year",
        "posted": "2026-01-31",
        "closes": "2026-03-01",
        "url": URL,
    }


def test_one_figure_is_both_ends_of_the_salary_and_what_is_not_said_is_absent():
    job = {"@type": "JobPosting", "title": "Packer", "baseSalary": 15, "salaryCurrency": "EUR"}
    reading = read(json_ld(job), "job")
    assert columns(reading, "salary_min", "salary_max", "remote") == [("15.00", "15.00", None)]


def test_among_several_jobs_the_heading_names_the_pages_own():
    jobs = json_ld([{**JOB, "title": "Packer", "url": "/1"}, {**JOB, "url": "/2"}])
    assert values(f"{jobs}<h1>Tea Taster</h1>", preset="job")["title"] == "Tea Taster"
    assert "records: many" in read(f"{jobs}<h1>Vacancies</h1>", "job").problem
    assert columns(read(jobs, "job", many=True), "title") == [("Packer",), ("Tea Taster",)]


def test_an_article_follows_references_and_fills_gaps_from_meta_tags():
    article = {
        "@type": "NewsArticle",
        "headline": "Tea prices rise",
        "author": [{"@id": "#desk"}, "Wire Service"],
        "datePublished": "2026-01-31T10:00:00+01:00",
    }
    graph = json_ld({"@graph": [article, {"@id": "#desk", "name": "News Desk"}]})
    reading = read(TAGS + graph, "article")
    assert columns(reading, "title", "authors", "published", "publisher") == [
        ("Tea prices rise", ["News Desk", "Wire Service"], "2026-01-31T09:00:00+00:00", "The Leaf")
    ]


def test_meta_tags_alone_make_an_article_if_they_date_it():
    dated = f'{TAGS}<meta property="article:published_time" content="2026-01-31T10:00:00Z">'
    assert values(dated, preset="article")["title"] == "On tea"


@pytest.mark.parametrize("preset", ["job", "article"])
def test_a_page_without_the_data_gives_no_record(preset):
    reading = read(f"{TAGS}<h1>Robot check</h1>", preset)
    assert (reading.records, reading.whole) == ([], False)
    assert f"no {preset}" in reading.problem
