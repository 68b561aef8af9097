"""Maintain a data folder: verify it, back it up, restore it, rename sources and undo visits."""
