"""Find fields again after a page has changed, with no model."""
