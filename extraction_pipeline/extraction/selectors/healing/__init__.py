"""Find fields again after a page has changed, and teach what is found to the learner.

From the top down: `healer` chooses which broken pages to work on, and `recovery` finds one page's
records. It uses the one candidate search in `search`, for which `values`, `lists` and `columns`
propose candidates. If that fails, `asking` has the model propose a selector.
"""
