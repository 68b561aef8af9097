"""Send HTTP requests politely, with the source's credentials, and only to public addresses."""
