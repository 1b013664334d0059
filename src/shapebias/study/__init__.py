"""Which jobs a study needs, and which are done. It never imports torch."""
