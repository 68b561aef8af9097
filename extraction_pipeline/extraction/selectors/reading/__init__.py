"""Read a page with stored locators. Nothing here learns or repairs.

From the top down: `templates` reads a page, `records` finds a listing's records, `voting` decides
one field of one record, and `hits` applies one locator. Stored selectors depend on all of this, so
a change here can alter the values that a source reads after an upgrade.
"""
