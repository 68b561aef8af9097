"""From values that are known to be right to the locators that find them."""
