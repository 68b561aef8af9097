"""Derive locators from pages on which the right values are known.

From the top down: `templates` learns a layout, `listings` finds the element of a listing's records,
and `rules` chooses one field's locators. `scalars`, `lists` and `metadata` propose those locators,
with CSS from `paths`, for the places that `prominence` ranks best.
"""
