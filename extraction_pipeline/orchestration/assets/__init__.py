"""Define the assets of a visit, with their checks and metadata."""
