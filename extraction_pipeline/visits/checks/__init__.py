"""Decide what a visit proves: whether it is complete, and which values are really gone."""
