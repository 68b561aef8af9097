"""A CSV file or a sheet is read rightly, or the message names the key that settles it."""

import random
from contextlib import suppress

import pytest
from openpyxl.styles import Font

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import default_records_path, records_at
from extraction_pipeline.sources.options import CsvOptions
from extraction_pipeline_tests.page.formats.writers import as_csv, as_excel, served

TOWNS = "town,left\nBrno,4\n{},5\n"
STACKED = "Item,Price\nKettle,24.90\nPot,12.00\n\nShops\nTown,Staff\nBath,4\nEly,2\nYork,7\n"


def rows(content, charset=None, fields=(), **csv):
    body = content if isinstance(content, bytes) else content.encode()
    page = Page(body, "a.csv", encoding=charset, csv=CsvOptions(**csv), field_names=fields)
    table = records_at(page, default_records_path(page))
    return [list(table.columns), *(list(row.values()) for row in table)]


@pytest.mark.parametrize(
    ("town", "encoding"),
    [
        ("Třebíč", "windows-1250"),
        ("Besançon €", "windows-1252"),
        ("Besançon", "macintosh"),
        ("Тверь", "cp1251"),
        ("さいたま", "shift_jis"),
    ],
)
def test_a_file_that_is_not_unicode_needs_its_encoding_named(town, encoding):
    content = TOWNS.format(town).encode(encoding)
    for charset in (None, "utf-8"):
        with pytest.raises(PipelineError, match=r"line 3 is not UTF-8.*`csv.encoding`"):
            rows(content, charset)
    assert rows(content, encoding)[-1][0] == town
    assert rows(content, "iso-8859-1", encoding=encoding)[-1][0] == town


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_is_read_whatever_is_said_of_it(encoding):
    content = TOWNS.format("Třebíč").encode(encoding)
    assert rows(content, "iso-8859-1", encoding="cp1250") == rows(TOWNS.format("Třebíč"))


@pytest.mark.parametrize(
    "content",
    [
        "Model,100\nA,120\nB,95\n",
        "Bath,12.5\nYork,95\nEly,7\n",
        "Bath,2000\nYork,1500\nEly,3100\n",
        "Size,10,20,30\nA,5,6,7\nB,8,9,9\n",
        "Bath,n/a\nYork,5\nEly,6\n",
        "A-101,Pan\nA-102,Pot\nB-103,Lid\n",
        "Al,al@shop.example\nBo,bo@shop.example\n",
        "Bath,,3\nYork,95,4\nEly,7,5\n",
        "Bath,Somerset\nYork,Yorkshire\nWells,Somerset\n",
        "Kettle,Steel\nPot,Clay\nPan,Iron\n",
        "Ann Lee,Kansas City\nBo Ek,York\nCy Young,Bath\nDi Ott,Bath\n",
        "apple\npear\nplum\n",
        "Tea,https://shop.example/1\nJam,https://shop.example/2\nOil,https://shop.example/3\n",
    ],
)
def test_a_first_row_that_may_be_a_record_is_asked_about(content):
    with pytest.raises(PipelineError, match=r"heading or a record; set `csv.heading`"):
        rows(content)
    first = content.split("\n")[0].split(",")
    assert rows(content, heading=False)[1] == first
    assert rows(content, heading=True)[0][0] == first[0]
    assert rows(content, fields=[first[0].lower()]) == rows(content, heading=True)
    assert rows(content, fields=["column_1"]) == rows(content, heading=False)


@pytest.mark.parametrize(
    "content",
    [
        "Country,Capital\nFrance,Paris\nSpain,Madrid\n",
        "Vorname,Ort\nAnna,Bonn\n",
        "first_name,club\nAnn,Rovers\n",
        "breed,origin\nCollie,Scotland\nBoxer,Germany\nAkita,Japan\nPuli,Hungary\n",
        "Breed,Coat\n"
        + "".join(f"Dog{chr(97 + n)},{'Long' if n % 2 else 'Short'}\n" for n in range(20)),
    ],
    ids=range(5),
)
def test_an_ordinary_table_of_words_needs_no_key(content):
    assert rows(content) == [line.split(",") for line in content.splitlines()]


def test_a_sheet_s_doubtful_first_row_is_asked_about_unless_it_is_bold():
    def embolden(book):
        for cell in book.active[1]:
            cell.font = Font(bold=True)

    grid = [["Size", "10"], ["Small", "95"], ["Large", "7"]]
    with pytest.raises(PipelineError, match=r"`csv\.heading`"):
        rows(as_excel(grid))
    assert rows(as_excel(grid), heading=False)[1:] == grid
    assert rows(as_excel(grid, embolden)) == grid


@pytest.mark.parametrize("periods", ["2023,2024", "1/22/20,1/23/20", "2026-01,2026-02"])
def test_periods_head_a_time_series(periods):
    assert rows(f"Town,{periods}\nBath,4,5\nYork,6,7\n")[0][1:] == periods.split(",")


@pytest.mark.parametrize(
    "content",
    [
        "'item','left'\n'Pan','1'\n'Pot','2'\n",
        "sep=^\nitem^left\nPan^1\nPot^2\n",
        "item,left\n----,-\nPan,1\nPot,2\n\n(2 rows affected)\n",
        "\ufeffitem,left\nPan,1\n\ufeffitem,left\nPot,2\n",
    ],
)
def test_files_as_programs_write_them(content):
    assert rows(content) == [["item", "left"], ["Pan", "1"], ["Pot", "2"]]


def test_commas_in_the_cells_are_no_delimiter():
    assert rows("Preis\n1,50\n2,75\n")[1:] == [["1,50"], ["2,75"]]
    assert rows("Name;Preis, netto, EUR\nOtt, A;1,50\nKunz, B;2,75\n")[1] == ["Ott, A", "1,50"]


@pytest.mark.parametrize("mark", ": ^")
def test_an_unusual_delimiter_is_asked_about(mark):
    grid = [["sku", "item", "left"], ["A", "Pan", "1"], ["B", "Pot", "2"]]
    with pytest.raises(PipelineError, match=r"`csv\.delimiter`"):
        rows(as_csv(grid, mark))
    assert rows(as_csv(grid, mark), delimiter=mark) == grid


@pytest.mark.parametrize("records", ["Al,Bath,UK\nBo,Lyon,FR\n", "Pan,1,50\nPot,2,75\n"])
def test_a_heading_is_no_title_because_every_record_has_an_unquoted_comma(records):
    with pytest.raises(PipelineError, match="line 2 has 3 columns, not 2"):
        rows(f"name,note\n{records}")


def generated_table(chance, words):
    """Make a heading and records, with a column of names and any kinds of further columns."""
    kinds = [
        lambda: f"{next(words)} {next(words)}",
        lambda: str(chance.randrange(1, 1900)),
        lambda: f"{chance.uniform(1, 500):.2f}",
        lambda: f"2026-03-{chance.randrange(10, 29)}",
    ]
    columns = [kinds[0], *chance.choices(kinds, k=chance.randrange(1, 6))]
    records = [[cell() for cell in columns] for _ in range(chance.choice([4, 9, 12, 70]))]
    return [[next(words) for _ in columns], *records]


def endless_words(chance):
    while True:
        yield "".join(chance.choices("abcdefghiklmnoprstu", k=8)).title()


@pytest.mark.parametrize("seed", range(4))
def test_stacked_tables_are_never_read_as_one(seed):
    chance = random.Random(seed)
    words = endless_words(chance)
    for _ in range(50):
        tables = [generated_table(chance, words) for _ in range(chance.choice([2, 3]))]
        titles = chance.choice([[], [["Counted in March"]], [["Stock"], []]])
        grid = [row for table in tables for row in (*titles, *table, [])]
        width = chance.choice([0, max(map(len, grid))])  # a spreadsheet fills each row up
        content = as_csv([row + [""] * (width - len(row)) for row in grid], chance.choice(",;\t"))
        if len(tables[0][0]) == 2 and tables[0][1][1][0].isalpha():
            continue  # a few pairs of words may be notes
        with pytest.raises(PipelineError, match=r"second table; set `csv.table`"):
            rows(content)
        for number, table in enumerate(tables, 1):
            found = rows(content, table=number, heading=True)
            assert [row[: len(table[0])] for row in found] == table, content


@pytest.mark.parametrize("seed", range(2))
def test_tables_with_numbers_are_told_apart_with_no_empty_line(seed):
    chance = random.Random(seed)
    words = endless_words(chance)
    for _ in range(50):
        tables = [generated_table(chance, words) for _ in range(2)]
        if all(any(cell[0].isdigit() for cell in table[1]) for table in tables):
            content = as_csv(tables[0] + tables[1])
            assert [rows(content, table=number) for number in (1, 2)] == tables, content


@pytest.mark.parametrize("seed", range(4))
def test_one_table_with_empty_lines_and_repeated_headings_is_one_table(seed):
    chance = random.Random(seed)
    words = endless_words(chance)
    for _ in range(50):
        heading, *records = table = generated_table(chance, words)
        has_figures = any(cell[0].isdigit() for cell in records[0])
        breaks = [
            [heading],
            [[], ["Garden"], heading],
            [["Garden"], heading],
            *[[[]]] * has_figures,
        ]
        place = chance.randrange(2, len(records))
        grid = [heading, *records[:place], *chance.choice(breaks), *records[place:]]
        content = as_csv(grid).replace("\r\n", chance.choice(["\n", "\r\r\n"]))
        assert rows(content) == table, content


@pytest.mark.parametrize(
    "second",
    [
        "Price,Item\n5.00,Pan\n6.00,Lid\n",
        "ITEM,PRICE\nPan,5\nLid,6\n",
        "Item,Stock\nPan,5\nLid,6\n",
        "Staff,Town\n4,Bath\n7,York\n",
        "Town,Staff,Floors\nBath,4,1\nYork,7,2\n",
        "\nTown,2024,2025\nBath,4,1\nYork,7,2\n",
        "\nChecked by,Kim\n",
        "Town,Staff\nBath,4\nYork,7\n",
        "Repair,Charge\nDent,4.50\nLeak,7.00\n",
        "Prices in 2025\nRepair,Charge\nDent,4.50\n",
        "Keeper,Branch\nAl,Bath\nBo,York\n",
        "Item,Price\nKettle,22.90\nPot,11.00\n",
        "Item,2024,2025\nBath,4,1\nYork,7,2\n",
    ],
)
@pytest.mark.parametrize("write", [as_csv, as_excel])
def test_a_second_table_is_told_by_its_heading(write, second):
    first = "Item,Price\nKettle,24.90\nPot,12.00\nJug,7.00\nCup,2.00\n"
    content = write([line.split(",") if line else [] for line in (first + second).splitlines()])
    with pytest.raises(PipelineError, match=r"line [67] .* second table"):
        rows(content)
    assert [row[:2] for row in rows(content, table=1)] == rows(first)


def test_a_second_table_of_words_is_told_by_the_usual_names_in_its_heading():
    content = "Name,Town\nAl,Bath\nBo,York\nProduct,Colour\nPan,Red\nPot,Blue\n"
    with pytest.raises(PipelineError, match=r"line 4 .* second table"):
        rows(content)


def test_a_doubtful_sheet_does_not_keep_another_from_being_read():
    def add_notes(book):
        sheet = book.create_sheet("Notes")
        for cells in (["Checked", "Kim"], ["Filed", "Lee"]):
            sheet.append(cells)

    grid = [["Item", "Left"], ["Pan", "1"], ["Pot", "2"]]
    page = Page(as_excel(grid, add_notes))
    assert len(records_at(page, "Sheet[?Left == '2']")) == 1
    with pytest.raises(PipelineError, match=r"`csv\.heading`"):
        records_at(page, "Notes[:1]")


WIDER = [
    [["Item", "Price", "Left"], ["Pan", "1.00", "2"], ["Pot", "2.00", "3"]],
    [["Name", "Town", "Role"], ["Al", "Bath", "Cook"], ["Bo", "York", "Clerk"]],
]


@pytest.mark.parametrize("wider", WIDER)
@pytest.mark.parametrize("gap", [[], [[]]])
@pytest.mark.parametrize("write", [as_csv, as_excel])
def test_pairs_above_a_wider_table_are_notes_unless_they_look_like_a_table(write, gap, wider):
    notes = [["Account", "Main"], ["From", "2026-01-01"], ["To", "2026-02-01"]]
    for count in (1, 3):
        assert rows(write(notes[:count] + gap + wider)) == wider
    for pairs in (
        [["Repair", "Charge"], ["Dent", "4.50"], ["Leak", "7"]],
        [["Shop", "City"], ["A", "Ely"]],
    ):
        content = write(pairs + gap + wider)
        with pytest.raises(PipelineError, match=r"`csv\.table`"):
            rows(content)
        assert [row[:2] for row in rows(content, table=1)] == pairs
        assert rows(content, table=2) == wider


def test_add_says_that_it_left_pairs_out(project, add):
    add(as_excel([["Account", "Main"], ["Keeper", "Kim"], [], *WIDER[0]]), path="/a.xlsx")
    assert "up to line 2 are left out as notes" in project.said
    project.cli("run")
    assert [record["item"] for record in project.records()] == ["Pan", "Pot"]


@pytest.mark.parametrize(
    "content",
    [
        "Item,Price\nKettle,24.90\nPan,on request\nPot,12.00\nLid,3.00\n",
        "Item,Price\nKettle,24.90\nPan,Sold out\nPot,12.00\nLid,3.00\n",
        "Item,Price\nKettle,24.90\nPan,see below\nPot,12.00\nLid,3.00\n",
        "item,price\nKettle,24.90\nPan,Withheld\nPot,12.00\nLid,3.00\n",
        "Field,Meaning\nid,Customer number\nname,Full name\ntown,Where they live\nage,Years\n",
        'Item,Note\nKettle,new\nPan,"old\nand worn"\nPot,sold\nLid,lost\n',
        "Item,Price\nKettle,24.90\nPan,4.00\nPot,12.00\nLid,3.00\n\nTotal,43.90\n",
        "Account,Main\nDay,3 March\n\nItem,Price,Left\nA,1.00,2\nB,2.00,3\nC,3.00,4\nD,4.00,5\n",
    ],
)
def test_odd_rows_start_no_table(content):
    assert len(rows(content)) == 5


def test_any_grid_is_read_or_refused_with_a_message():
    chance = random.Random(0)
    cells = ["", "", "", "Name", "Pan", "Total", "4", "2024", "2025", "n/a", "Source: us", "a b"]
    for _ in range(500):
        widths = chance.choices([0, 1, 2, 2, 3, 3], k=chance.randrange(1, 15))
        grid = [chance.choices(cells, k=width) for width in widths]
        with suppress(PipelineError):
            names, *records = rows(
                as_csv(grid), table=chance.choice([None, 2, "all"]), heading=True
            )
            assert all(
                set(record) <= set(cells) and len(record) == len(names) for record in records
            )


def test_a_file_can_be_said_to_be_one_table():
    content = "Item,Price\nKettle,24.90\nPot,12.00\n\nPan,on request\nLid,3.00\n"
    with pytest.raises(PipelineError, match="`all`"):
        rows(content)
    assert len(rows(content, table="all")) == 5
    with pytest.raises(PipelineError, match="has no table 3"):
        rows(content, table=3)


def test_add_asks_and_then_writes_the_answer(project, shop, add):
    shop.pages["/a.csv"] = served(STACKED.replace("York", "Třebíč").encode("cp1250"))
    url = f"{shop.url}/a.csv"
    assert "`csv.encoding`" in project.cli("add", url, exit_code=1).stderr
    flags = ["--csv", "encoding=cp1250"]
    assert "`csv.table`" in project.cli("add", url, *flags, exit_code=1).stderr
    assert "no encoding" in project.cli("add", url, "--csv", "encoding=ansi", exit_code=2).stderr
    source = add(shop.pages["/a.csv"], *flags, "--csv", "table=2")
    assert source["csv"] == {"encoding": "cp1250", "table": 2}
    assert [row["record"]["town"] for row in project.rows("preview")] == ["Bath", "Ely", "Třebíč"]


def test_a_doubt_fails_the_visit_and_its_answer_is_no_change_of_the_site(project, shop):
    keys = {"urls": f"{shop.url}/a.csv", "records": "many", "key": "left"}
    keys["fields"] = {"town": "text", "left": "integer"}
    content = TOWNS.format("Třebíč").encode("cp1250")
    shop.pages["/a.csv"] = served(content)
    project.declare(**keys)
    assert "`csv.encoding`" in project.cli("run", exit_code=1).stderr
    for encoding in ("cp1252", "cp1250"):
        project.declare(**keys, csv={"encoding": encoding})
        project.cli("run")
    [change] = [row for row in project.rows("changes") if row["old"]]
    assert (change["new"], change["cause"]) == ("Třebíč", "definition")


def test_a_list_s_encoding_matters_only_for_the_cells_that_are_read(project, shop):
    shop.pages["/tea"] = "<html><body><h1>Tea</h1></body></html>"
    (project.data / "a.csv").write_bytes(f"town,url\nTřebíč,{shop.url}/tea\n".encode("cp1250"))
    keys = {"url_lists": "a.csv", "fields": {"name": {"css": "h1"}}}
    project.declare(**keys)
    assert project.rows("preview")[0]["record"]["name"] == "Tea"
    project.declare(**keys, list_columns={"town": "text"})
    assert "a.csv: line 2 is not UTF-8" in project.cli("preview", exit_code=1).stderr
    project.declare(**keys, list_columns={"town": "text"}, csv={"encoding": "cp1250"})
    assert project.rows("preview")[0]["record"]["town"] == "Třebíč"


def test_a_field_s_path_shows_that_the_first_row_is_the_heading(project, shop):
    shop.pages["/a.csv"] = served("Breed,Origin\nCollie,Scotland\nBoxer,Germany\n")
    fields = {"dog": {"path": "Breed"}}
    project.declare(urls=f"{shop.url}/a.csv", records="many", key="dog", fields=fields)
    assert [row["record"]["dog"] for row in project.rows("preview")] == ["Collie", "Boxer"]
