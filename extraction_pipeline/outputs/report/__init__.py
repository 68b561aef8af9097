"""Gather and render what `status` and the report show of each source.

`reporting.write_report` reads the `contents`, and `html` fills the templates with them. For `report
--browse`, `browsing` adds the data of every record.
"""
