"""This package works out which jobs a study needs. It never imports torch."""
