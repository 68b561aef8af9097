"""Gather and render what `status` and the report show of each source."""
