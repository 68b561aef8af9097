"""Read a page's elements: their markup, styles and text, and which of them a visitor sees."""
