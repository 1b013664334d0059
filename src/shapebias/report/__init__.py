"""This package turns stored predictions and training runs into tables, figures and HTML pages."""
