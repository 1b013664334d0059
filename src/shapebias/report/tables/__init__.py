"""These modules format a study's numbers as text, Markdown and LaTeX tables."""
