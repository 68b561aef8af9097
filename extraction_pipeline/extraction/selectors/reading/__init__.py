"""Read a page with stored locators, and let them vote. Nothing here learns or repairs."""
