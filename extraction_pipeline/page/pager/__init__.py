"""Find a list's pager: the link to its next page, and how many records it says it has."""
