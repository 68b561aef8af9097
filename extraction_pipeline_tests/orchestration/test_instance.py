import re
import tarfile
from pathlib import Path

import dagster as dg
import pytest
import sqlalchemy
import yaml

import extraction_pipeline
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.releases.stored import FOLDER


@pytest.fixture
def released_home(tmp_path):
    with tarfile.open(FOLDER / "88bd65a.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "data" / "dagster"


def test_no_module_names_a_private_part_of_dagster():
    modules = Path(extraction_pipeline.__file__).parent.rglob("*.py")
    private = re.compile(r"\b(dagster\w*|dg)\._(?!_)|from dagster\w* import _")
    assert [path.name for path in modules if private.search(path.read_text("utf-8"))] == []


def test_a_released_home_is_migrated_with_its_runs_and_the_user_s_edits(released_home):
    file = released_home / "dagster.yaml"
    file.write_text(file.read_text().replace("max_concurrent_runs: 4", "max_concurrent_runs: 7"))
    assert "dagster._" in file.read_text()
    with open_instance(Settings(released_home.parent)):
        pass
    assert not re.search(r"dagster\._|module: extraction_pipeline", file.read_text())
    assert yaml.safe_load(file.read_text())["concurrency"]["runs"]["max_concurrent_runs"] == 7
    with dg.DagsterInstance.from_config(str(released_home)) as instance:
        assert len(instance.get_runs()) == 15
        assert all(instance.all_logs(run.run_id) for run in instance.get_runs())


def test_a_moved_data_folder_keeps_its_runs(declared, tmp_path):
    declared.cli("run")
    moved = declared.data.rename(tmp_path / "moved")
    with open_instance(Settings(moved)) as instance:
        assert len(instance.get_runs()) == 1
    assert not declared.data.exists()


def test_storage_that_the_user_chose_is_left_alone(declared, tmp_path):
    file = declared.data / "dagster" / "dagster.yaml"
    file.parent.mkdir()
    file.write_text(chosen := f"storage: {{sqlite: {{base_dir: {tmp_path}/mine}}}}")
    declared.cli("run")
    assert file.read_text() == chosen
    with dg.DagsterInstance.from_config(str(file.parent)) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True]


@pytest.mark.parametrize("text", ["telemetry: [", "- a list"])
def test_a_damaged_dagster_yaml_is_named(project, text):
    (project.data / "dagster").mkdir()
    (project.data / "dagster" / "dagster.yaml").write_text(text)
    with (
        pytest.raises(PipelineError, match=r"dagster\.yaml.*Mend"),
        open_instance(project.settings),
    ):
        pass


def test_a_command_does_not_connect_for_every_event(declared):
    """Fails when a new Dagster goes around `_keep_connections`, which makes visits slow."""
    declared.cli("run")
    opened = []

    def count(*_):
        opened.append(1)

    sqlalchemy.event.listen(sqlalchemy.Pool, "connect", count)
    try:
        declared.cli("run")
    finally:
        sqlalchemy.event.remove(sqlalchemy.Pool, "connect", count)
    assert 0 < len(opened) < 15
