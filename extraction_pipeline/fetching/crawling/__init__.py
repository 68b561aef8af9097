"""Decide which pages a visit fetches: the listed ones, further pages, details or a whole site."""
