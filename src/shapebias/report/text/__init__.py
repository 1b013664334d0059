"""The conclusions of the report, and its methods text."""
