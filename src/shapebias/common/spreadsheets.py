"""This module stops spreadsheet programs from running class or file names as formulas."""

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(value: object) -> object:
    """Put an apostrophe before a string that a spreadsheet program would take for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def escape_path(path: str) -> str:
    """Put `./` before a relative path that a spreadsheet program would take for a formula."""
    return f"./{path}" if path.startswith(FORMULA_STARTS) else path
