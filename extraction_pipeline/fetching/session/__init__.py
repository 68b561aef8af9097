"""Get single pages during a visit, choosing between a file, HTTP, the browser and the last copy."""
