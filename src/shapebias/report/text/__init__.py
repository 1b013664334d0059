"""These modules write the report's conclusions and its methods section."""
