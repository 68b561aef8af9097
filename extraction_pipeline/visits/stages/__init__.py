"""Do the work of each asset, in one module that is named after it."""
