"""Name a cell that has no header and no label after its markup."""

from extraction_pipeline.page.dom.elements_markup import is_named, spell_out
from extraction_pipeline.page.groups import RowCell

_USUAL_NAMES = (
    *("salary", "company", "location", "author", "brand", "sku", "date"),
    *("reviews", "rating", "category", "tags", "description"),
)


def name_in_markup(cell: RowCell) -> str:
    """Return a name from a cell's attributes, or from a class that is no mere style."""
    around = list(cell.element.upwards(3, cell.element.size + 1))
    for element in around:
        if declared := element.attribute("itemprop") or element.attribute("data-label"):
            return spell_out(declared)
        if element.tag == "time":
            return "date"
        for name in _USUAL_NAMES:
            if element.is_named(f"{name}_column"):
                return name
    for element in around[:2]:
        classes = element.attribute("class").split()
        own = spell_out(classes[0].rpartition("__")[2]) if len(classes) == 1 else ""
        if own and not is_named(own, "style_markup") and not any(map(str.isdigit, classes[0])):
            return own
    return ""
