"""Give the stored data to people and programs: alerts, the report, exports and `sync`."""
