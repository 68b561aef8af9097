"""Define the assets of a visit, their checks, and the job that runs them."""
