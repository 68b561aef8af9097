"""Export records and changes to spreadsheets, feed readers and other databases."""
