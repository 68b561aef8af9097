import pytest

from extraction_pipeline.errors import SourceError, UsageError
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import expand_secrets, find_files, load_source, load_sources

KETTLES = """\
urls: [https://shop.example/kettles]
records: many
fields:
  name: {type: text, required: true}
  price: {type: price, gt: 0}
  url: url
"""


@pytest.fixture
def write(tmp_path):
    def write_file(text, name="kettles.yaml", encoding="utf-8"):
        path = tmp_path / "sources" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write_file


def test_a_price_adds_a_currency_column_and_the_link_is_the_default_key(write):
    table = load_source(write(KETTLES)).table
    assert list(table.columns) == ["name", "price", "price_currency", "url"]
    assert table.key == ("url",)
    assert table.fields["url"].required


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (KETTLES.replace("records", "recrods"), 2, "Did you mean `records`?"),
        (KETTLES.replace("required", "requierd"), 4, "Did you mean `required`?"),
        (KETTLES.replace("type: price", "type: prise"), 5, "Did you mean `price`?"),
        (KETTLES + "fetch:\n  dealy: 2\n", 8, "Did you mean `delay`?"),
        (KETTLES + "key: [nmae]\n", 7, "Did you mean `name`?"),
        (KETTLES + "examples:\n- url: a\n  values:\n    prize: 1\n", 10, "Did you mean `price`?"),
        (KETTLES + "records: one\n", 7, "given twice"),
        (KETTLES + "schedule: often\n", 7, "five parts"),
        (KETTLES + "schedule: 0 25 * * *\n", 7, "bad hour"),
        (KETTLES + "  price_currency: text\n", 7, "the currency of `price`"),
        (KETTLES + "  Name: text\n", 7, "Rename it"),
        (KETTLES + "  size: {gt: 1}\n", 7, "numeric bounds"),
        (KETTLES + "  size: {pattern: '('}\n", 7, "not a regular expression"),
        (KETTLES + "  size: {pinned: true}\n", 7, "no selector"),
        (KETTLES + "\tsize: text\n", 7, "Use spaces"),
        (KETTLES + "follow: {link: name, preset: product}\n", 7, "address of each detail page"),
        (KETTLES + "model: openai/gpt\n", 7, "EXTRACTION_MODEL"),
        ("urls: a.html\nfields:\n", 1, "nothing to extract"),
        ("preset: product\n", 1, "no pages to visit"),
        ("", 1, "expected keys"),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_mend(write, text, line, message):
    path = write(text)
    with pytest.raises(SourceError) as raised:
        load_source(path)
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert message in str(raised.value)


def test_values_mean_what_was_typed(write):
    text = (
        KETTLES
        + "context: {country: NO}\nexamples:\n- {url: a, values: {name: 0123, price: 24.90}}"
    )
    schema = load_source(write(text)).table
    assert schema.context == {"country": "NO"}
    assert schema.examples[0].values == {"name": "0123", "price": "24.90"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(write, encoding):
    text = (KETTLES + "context: {shop: Café €}\n").replace("\n", "\r\n")
    assert load_source(write(text, encoding=encoding)).table.context == {"shop": "Café €"}


def test_a_file_in_a_code_page_is_not_guessed_at(write):
    with pytest.raises(SourceError, match=r":2: not UTF-8. Save the file as UTF-8"):
        load_source(write("urls: a.html\ncontext: {shop: Třebíč}\n", encoding="cp1250"))


def test_fields_beside_a_preset_adjust_it(write):
    text = "urls: a.html\npreset: product\nfields: {price: {css: .now, gt: 0}, colour: text}"
    fields = load_source(write(text)).table.fields
    assert (fields["price"].type, fields["price"].css) == ("price", ".now")
    assert list(fields)[-1] == "colour"


def test_an_alias_bomb_is_refused(write):
    levels = "".join(f"  l{n + 1}: &l{n + 1} [{f'*l{n}, ' * 20}]\n" for n in range(9))
    with pytest.raises(SourceError, match="fewer aliases"):
        load_source(write(f"context:\n  l0: &l0 x\n{levels}"))


def test_deep_nesting_is_refused(write):
    with pytest.raises(SourceError, match="nested over"):
        load_source(write("urls: " + "[" * 5000))


def test_a_broken_file_leaves_the_others_usable(write, tmp_path):
    write(KETTLES)
    write("urls: [", "broken.yml")
    write(KETTLES, "my shop!.yaml")
    write(KETTLES, "twice.yaml")
    write(KETTLES, "twice.yml")
    sources, broken = load_sources(Settings(tmp_path))
    assert [source.name for source in sources] == ["kettles"]
    assert [source.name for source in broken] == ["broken", "my_shop!", "twice"]


def test_an_unknown_name_gets_a_suggestion(write, tmp_path):
    write(KETTLES)
    with pytest.raises(UsageError, match="Did you mean `kettles`"):
        load_sources(Settings(tmp_path), ["ketles"])


def test_the_definition_follows_the_fields_and_not_the_urls(write):
    first = load_source(write(KETTLES)).definition
    assert load_source(write(KETTLES.replace("/kettles", "/pans"))).definition == first
    assert load_source(write(KETTLES + "  sku: text\n")).definition != first


def test_files_are_found_beside_the_source_then_in_the_data_folder(write, tmp_path):
    source = load_source(write(KETTLES))
    beside = write("", "a [1].html")
    (tmp_path / "b.html").touch()
    assert find_files(source, "a [1].html") == [("a [1].html", beside)]
    assert find_files(source, "b*.html") == [("b.html", tmp_path / "b.html")]
    assert find_files(source, beside.as_uri()) == [(beside.as_uri(), beside)]
    assert find_files(source, "c.html") == []


def test_secrets_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "abc")
    assert expand_secrets("Bearer ${SHOP_TOKEN} $5") == "Bearer abc $5"
    with pytest.raises(SourceError, match="NO_SUCH_TOKEN is not set"):
        expand_secrets("${NO_SUCH_TOKEN}")
