"""Change a source's history inside a transaction: commit a visit, or rewrite the past."""
