"""Send one request to a model's provider, within the budget, and classify its failures."""
