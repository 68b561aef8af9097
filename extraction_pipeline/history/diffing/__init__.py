"""Work out what a visit changed, and which changes are too suspicious to store yet."""
