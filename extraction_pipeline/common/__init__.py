"""Provide what every stage uses: records, values, the lexicon and the archive."""
