"""Work on a data folder as a whole: checking, copying and setting it right."""
