"""Hold what every step of the path uses: records, values, the lexicon and the archive."""
