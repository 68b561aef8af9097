"""Work out what a visit changed, in memory and without DuckDB. Start at `diff.py`."""
