"""Render pages in Chromium, under the same rules as plain requests."""
