"""Keep tables of web data up to date."""
