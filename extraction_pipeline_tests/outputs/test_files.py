import sys
from pathlib import Path

import pytest

from extraction_pipeline.outputs.files import replacing


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/fd")
def test_a_stream_that_is_redirected_to_a_file_is_written_and_not_replaced(tmp_path):
    file = tmp_path / "out.csv"
    with file.open("w") as stream, replacing(Path(f"/dev/fd/{stream.fileno()}")) as path:
        path.write_text("name\n")
    assert file.read_text() == "name\n"
