"""Records and changes for spreadsheets and feed readers."""
