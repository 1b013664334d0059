"""Tables, figures and HTML pages, all derived from stored predictions and records."""
