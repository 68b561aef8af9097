"""Define the commands, in groups by what a user is doing."""
