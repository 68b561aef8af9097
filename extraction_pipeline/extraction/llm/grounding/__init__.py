"""Check a model's answer against the page, which is called grounding.

A model may invent a price, or copy the struck one, or give one product the price of the next. So a
value is kept only if the page shows it, in the right role and beside the right record.

    records.py       the entry point: turns replies into records
    values.py        accepts or rejects one value
    mentions.py      finds the places that show a value
    expectations.py  judges whether such a place suits the field
    bounds.py        divides a listing among its records
    previous.py      compares with the last visit's records
"""
