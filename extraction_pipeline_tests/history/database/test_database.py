import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest
from filelock import FileLock

from extraction_pipeline.errors import NewerFormatError, PipelineError
from extraction_pipeline.history import FORMAT_VERSION, PreviousSnapshot, Warehouse
from extraction_pipeline.history.database import publishing
from extraction_pipeline.history.database.publishing import kept_files
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.history import faults
from extraction_pipeline_tests.history.shop import log, names, priced, visit

ROOT = Path(__file__).parents[3]
NOTEBOOK = """
import duckdb, sys
db = duckdb.connect(sys.argv[1])
print("open", flush=True)
sys.stdin.read()
"""
WRITING_NOTEBOOK = """
import duckdb, sys
with duckdb.connect(sys.argv[1]) as db:
    for line in sys.stdin:
        db.execute(line)
        print("done", flush=True)
"""
WRITER = """
import sys
from concurrent.futures import ThreadPoolExecutor
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.history.shop import visit

def run(source):
    warehouse = Warehouse(Settings.from_env(sys.argv[1]))
    warehouse.commit(visit(1, "AB", source=source))
    warehouse.publish()

list(ThreadPoolExecutor(4).map(run, sys.argv[2:]))
"""


def python(*arguments, **options):
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, text=True, **options)


@contextmanager
def notebook(file):
    with python("-c", NOTEBOOK, file, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "open\n"
        yield


def versions_in(file):
    with duckdb.connect(file, read_only=True) as db:
        return db.execute("SELECT count(*) FROM history.shop").fetchall()[0][0]


def test_reading_creates_nothing(warehouse, settings):
    assert warehouse.previous("shop") == PreviousSnapshot()
    assert [*warehouse.records("shop"), *warehouse.changes("shop"), *warehouse.feed(["shop"])] == []
    assert warehouse.sources() == warehouse.snapshots("shop") == []
    with pytest.raises(PipelineError, match="no data yet"):
        warehouse.explain("shop", "A")
    warehouse.publish()
    assert not settings.data.exists()


def test_publishing_copies_only_when_there_is_news(warehouse, settings):
    warehouse.commit(visit(1, "A"))
    warehouse.publish()
    copy = settings.published.stat()
    warehouse.previous("shop")
    warehouse.publish()
    assert settings.published.stat() == copy
    settings.published.unlink()
    warehouse.publish()
    assert versions_in(settings.published) == 1


def test_eight_sources_commit_at_once_while_a_notebook_has_the_data_open(
    warehouse, settings, published
):
    warehouse.commit(visit(1, "AB"))
    warehouse.publish()
    with notebook(settings.published):
        writers = [python("-c", WRITER, settings.data, *group) for group in ("abcd", "efgh")]
        assert [writer.wait() for writer in writers] == [0, 0]
        assert names(warehouse) == "AB"
    assert published("SELECT count(*), count(DISTINCT source) FROM snapshots") == [(9, 9)]
    assert published("SELECT list(sequence ORDER BY sequence) FROM feed") == [([*range(1, 19)],)]


def test_visits_of_one_source_can_race(warehouse):
    snapshots = [visit(number, priced(A=f"{number}.00")) for number in (3, 1, 2, 1, 3)]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(warehouse.commit, snapshots))
    assert log(warehouse, columns=("old", "new")) == [("1.00", "2.00"), ("2.00", "3.00")]


def test_readers_take_the_copy_while_a_commit_is_running(warehouse, settings):
    warehouse.commit(visit(1, "A"))
    warehouse.publish()
    warehouse.commit(visit(2, "AB"))
    with FileLock(settings.state / "warehouse.lock"):
        assert (warehouse.sources(), log(warehouse)) == (["shop"], [])
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(names, [warehouse] * 4)) == ["A"] * 4
    assert names(warehouse) == "AB"


def test_a_slow_reader_holds_up_no_commit(warehouse):
    warehouse.commit(visit(1, "AB"))
    rows = warehouse.records("shop")
    next(rows)
    warehouse.commit(visit(2, "C"))
    assert [row["record"]["name"] for row in rows] == ["B"]


@pytest.mark.parametrize(("fault", "stride"), [("kill", 41), ("fill_disk", 7)])
def test_a_fault_at_any_step_leaves_all_of_a_snapshot_or_none(
    warehouse, settings, tmp_path, fault, stride
):
    warehouse.commit(visit(1, priced(A="1.00", B="2.00")))
    warehouse.publish()
    assert python("-m", faults.__name__, fault, settings.data, tmp_path / "all", stride).wait() == 0

    outcomes = set()
    for folder in (tmp_path / "all").iterdir():
        survivor, copy = Warehouse(Settings(folder)), Settings(folder).published
        assert versions_in(copy) in (2, 4)
        previous = survivor.previous("shop")
        outcome = (names(survivor), len(log(survivor)), previous.version, bool(previous.selectors))
        outcomes.add(outcome)
        assert outcome[0] == "AC" or not (folder / "acknowledged").exists()
        if outcome[0] == "AB":
            survivor.commit(faults.VISIT)
        survivor.publish()
        assert versions_in(copy) == 4
    assert outcomes == {("AB", 0, 1, False), ("AC", 3, 2, True)}


def test_a_lost_working_file_is_restored_from_the_copy(warehouse, settings):
    warehouse.commit(visit(1, "A"))
    warehouse.publish()
    shutil.rmtree(settings.state)
    assert names(warehouse) == "A"
    assert warehouse.commit(visit(2, "AB")).version == 2


def test_a_newer_format_is_refused_untouched(warehouse, settings):
    warehouse.commit(visit(1, "A"))
    working = settings.state / "warehouse.duckdb"
    with duckdb.connect(working) as db:
        db.execute("UPDATE internal.format SET version = version + 1")
    before = working.read_bytes()
    with pytest.raises(NewerFormatError, match=f"format version {FORMAT_VERSION + 1}"):
        warehouse.commit(visit(2, "B"))
    with pytest.raises(NewerFormatError):
        names(warehouse)
    assert working.read_bytes() == before


def test_a_strangers_database_is_not_overwritten(warehouse, settings):
    settings.data.mkdir()
    duckdb.connect(settings.published).close()
    with pytest.raises(PipelineError, match="not written by extraction-pipeline"):
        warehouse.commit(visit(1, "A"))


def test_a_program_that_holds_the_working_file_is_named_as_the_cause(warehouse, settings):
    warehouse.commit(visit(1, "A"))
    with (
        notebook(settings.state / "warehouse.duckdb"),
        pytest.raises(PipelineError, match=r"warehouse\.duckdb.*no other program"),
    ):
        warehouse.commit(visit(2, "B"))
    assert warehouse.commit(visit(2, "B")).version == 2


def users_tables(settings):
    with duckdb.connect(*kept_files(settings.data)) as db:
        return db.execute("FROM mine").fetchall()


def test_the_user_s_table_is_kept_and_they_are_told(warehouse, settings, caplog, monkeypatch):
    monkeypatch.setattr(publishing.log, "handlers", [caplog.handler])
    monkeypatch.setattr(publishing.log, "propagate", False)
    warehouse.commit(visit(1, "A"))
    warehouse.publish()
    with duckdb.connect(settings.published) as db:
        db.execute("CREATE TABLE mine AS SELECT 7")
    for number in (2, 3):
        warehouse.commit(visit(number, "AB"))
        warehouse.publish()
    assert (users_tables(settings), versions_in(settings.published)) == ([(7,)], 2)
    assert caplog.text.count("your own mine is now") == 1


@pytest.mark.parametrize("ending", ["closed", "killed"])
@pytest.mark.parametrize("writes_before_the_run", [False, True])
def test_a_notebook_that_writes_loses_nothing_and_breaks_no_reader(
    warehouse, settings, ending, writes_before_the_run
):
    def execute(sql):
        print(sql, file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n"

    warehouse.commit(visit(1, "A"))
    warehouse.publish()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with python("-c", WRITING_NOTEBOOK, settings.published, **pipes) as process:
        execute("CREATE TABLE mine (n INT)" if writes_before_the_run else "SELECT 1")
        for number, records in [(2, "AB"), (3, "ABC")]:
            warehouse.commit(visit(number, records))
            warehouse.publish()
            execute(f"CREATE TABLE IF NOT EXISTS mine (n INT); INSERT INTO mine VALUES ({number})")
            assert (versions_in(settings.published), warehouse.published_copy_problem()) == (
                number,
                "",
            )
        if ending == "killed":
            process.kill()
    warehouse.commit(visit(4, "ABCD"))
    warehouse.publish()
    assert (users_tables(settings), versions_in(settings.published)) == ([(2,), (3,)], 4)
    assert not settings.published.is_symlink()
    assert not (settings.data / "copies").exists()


def test_a_log_that_belongs_to_another_file_is_cleared(warehouse, settings):
    warehouse.commit(visit(1, "A"))
    warehouse.publish()
    settings.published.with_suffix(".duckdb.wal").write_bytes(b"not a log" * 50)
    assert "has left its log" in warehouse.published_copy_problem()
    warehouse.publish()
    assert (versions_in(settings.published), list(settings.data.glob("*.wal"))) == (1, [])


def test_format_1_is_read_as_it_is_and_migrated_by_a_commit(warehouse, settings, published):
    warehouse.commit(visit(1, "A"))
    working = settings.state / "warehouse.duckdb"
    with duckdb.connect(working) as db:
        db.execute(
            "DROP VIEW compare; DROP TABLE internal.comparison; DROP TABLE internal.compared"
        )
        db.execute("DROP VIEW held; UPDATE internal.format SET version = 1")
    before = working.read_bytes()
    assert (names(warehouse), warehouse.held(["shop"])) == ("A", [])
    assert working.read_bytes() == before
    warehouse.commit(visit(2, "AB"))
    migrated = published("SELECT version, (SELECT count(*) FROM held) FROM internal.format")
    assert migrated == [(FORMAT_VERSION, 0)]
