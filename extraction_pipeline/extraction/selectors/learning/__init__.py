"""Derive locators from values that are known to be right."""
