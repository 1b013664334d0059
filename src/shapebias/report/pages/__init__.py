"""The HTML pages of a study, a dataset and an audit."""
