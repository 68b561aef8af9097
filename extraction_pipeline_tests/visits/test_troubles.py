"""Whatever a site answers, no record is removed or nulled unless it is really gone."""

import pytest

from extraction_pipeline_tests.visits.troubled_sites import KINDS, play


@pytest.mark.parametrize("seed", range(len(KINDS)), ids=KINDS)
def test_generated_troubles_change_no_data(project, shop, seed):
    play(project, shop, seed, troubles=6)
