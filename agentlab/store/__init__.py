"""The workspace on disk: Delta tables, cached results, and SQL over both."""
