"""Escaping of untrusted text, such as file and vessel names."""


def escape_control_characters(text: str) -> str:
    """Replace non-printable characters with escape sequences, to prevent terminal injection."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def escape_spreadsheet_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
