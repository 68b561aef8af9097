"""Send the model only the parts of a page that changed since its last answer.

One rule holds for records, and for the items of lists inside them. What the model said of an item
is kept while the item's own text is unchanged, and is asked for again when that text changes. If
one advisory of fifty is edited, the model reads that advisory and the headings above it.

    update.py    the entry point: asks about the changed lines, and merges in what is kept
    changes.py   compares the page with the stored answer, and chooses those lines
    answers.py   stores the answers, with a digest of each item's text
    own_text.py  finds which lines are each item's own text
    lines.py     maps lines of Markdown to places on the page
"""
