"""Check on many misbehaving sites that no record is removed or nulled unless it is really gone.

    python -m benchmarks.soak_troubles [--troubles 10000] [--first-seed 0]

The sites and their troubles come from the tests' troubled_sites.py. The tests try only a few.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from extraction_pipeline.fetching.http import politeness
from extraction_pipeline_tests.fetching.sites import Site
from extraction_pipeline_tests.projects import Project
from extraction_pipeline_tests.visits.troubled_sites import play

TROUBLES_PER_SITE = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--troubles", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    sites, failures = options.troubles // TROUBLES_PER_SITE, 0
    for seed in range(options.first_seed, options.first_seed + sites):
        server = Site()
        politeness.known_robots.clear()
        with tempfile.TemporaryDirectory() as folder:
            try:
                play(Project(Path(folder)), server, seed, TROUBLES_PER_SITE)
            except AssertionError as failure:
                failures += 1
                print(failure, end="\n\n", flush=True)
        server.close()
    print(
        f"{sites:,} sites with {TROUBLES_PER_SITE} troubles each: {failures} broke the property, "
        f"in {time.process_time():,.0f} s of CPU"
    )
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
