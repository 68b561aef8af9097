"""Find what repeats on a page: cards, table rows and list entries, as rows of cells."""

from extraction_pipeline.page.groups.cells import RowCell
from extraction_pipeline.page.groups.finder import GroupFinder
from extraction_pipeline.page.groups.group import RepeatedGroup
from extraction_pipeline.page.groups.rows import Row
from extraction_pipeline.page.groups.titles import Title

__all__ = ["GroupFinder", "RepeatedGroup", "Row", "RowCell", "Title"]
