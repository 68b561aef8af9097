"""Finding fields again after a page has changed."""
