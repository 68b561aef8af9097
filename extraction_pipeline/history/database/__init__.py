"""Manage the DuckDB files: their locks, their format, and the copy that users query."""
