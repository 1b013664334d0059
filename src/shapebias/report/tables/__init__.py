"""Tables for people to read, as text, Markdown, LaTeX or HTML."""
