"""Get replies from a language model.

caller.py     the entry point: the cache, retries and the log of calls
providers.py  one request, through instructor and the provider's SDK
replies.py    the JSON that a reply should have, and the repair of what it does have
budget.py     limits on spending
model.py      which model it is, and where
failures.py   the errors that all of these raise
"""
