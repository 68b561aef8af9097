"""Define the commands, in modules by what a user is doing. `cli/app.py` lists them all."""
