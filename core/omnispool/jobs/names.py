"""Finding a job by part of a file's name, in any case and script, with or without accents. Pure.

A job's `input_names` holds the names as they came, then folded, and after `SEPARATOR` with every
character beyond ASCII spelt as a number. The index of trigrams knows only ASCII's letters.
"""

from omnispool.text import fold

SEPARATOR = "\x1f"

_STRAIGHT_QUOTES = str.maketrans("“”„«»‘’", '"""""\'\'')


def folded_name(name: str) -> str:
    """Returns a name as it is compared. Release 0.1.0 kept a browser's `%22` for a `"`."""
    return fold(name).translate(_STRAIGHT_QUOTES).replace("%22", '"').replace(SEPARATOR, "")


def spelt_in_ascii(folded: str) -> str:
    """Returns a folded name with each character beyond ASCII as its number."""
    return "".join(each if each.isascii() else f"u{ord(each):x}x" for each in folded)


def searchable_names(names: str) -> str:
    """Returns what is stored for a job's names, each of which is on a line."""
    folded = folded_name(names)
    stored = names if names.isascii() and folded == names.lower() else f"{names}\n{folded}"
    return stored if folded.isascii() else f"{stored}{SEPARATOR}{spelt_in_ascii(folded)}"
