"""The fast path: read a page with stored locators, and let them vote."""
