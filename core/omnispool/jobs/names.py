"""Finding a job by part of a file's name, in any case and script, with or without accents.

The column `input_names` holds a job's file names as they came, then the names without case and
accents, and then, after `SEPARATOR`, those again with each non-ASCII character spelt as its code
point. The last form is needed because Postgres's trigram index may know only ASCII's letters.
"""

from omnispool.text import fold

SEPARATOR = "\x1f"

_STRAIGHT_QUOTES = str.maketrans("“”„«»‘’", '"""""\'\'')


def folded_name(name: str) -> str:
    """Returns a name without case, accents and curly quotation marks, for comparing.

    Names that release 0.1.0 stored have `%22` where a browser had escaped a quotation mark.
    """
    return fold(name).translate(_STRAIGHT_QUOTES).replace("%22", '"').replace(SEPARATOR, "")


def spelt_in_ascii(folded: str) -> str:
    """Replaces each non-ASCII character of a folded name with its code point in hex."""
    return "".join(each if each.isascii() else f"u{ord(each):x}x" for each in folded)


def searchable_names(names: str) -> str:
    """Returns the value of `input_names` for a job's file names, given one on each line."""
    folded = folded_name(names)
    stored = names if names.isascii() and folded == names.lower() else f"{names}\n{folded}"
    return stored if folded.isascii() else f"{stored}{SEPARATOR}{spelt_in_ascii(folded)}"
