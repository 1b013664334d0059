"""These modules render the report, the data sheets and the audit as HTML pages."""
