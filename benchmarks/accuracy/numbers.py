"""Numbers that are read out: whether each is exactly right, and written as digits."""

import re

from text_to_num import alpha2digit

from benchmarks.accuracy.bench import Bench, read_table
from benchmarks.accuracy.outcomes import describe, text_of

_NUMBER = re.compile(r"\d+(?:[-,.() ]+\d+)*")


def is_heard(digits: str, text: str) -> bool:
    """Says whether the text has these digits and no others, in figures or in words."""
    return re.sub(r"\D", "", alpha2digit(text, "en", threshold=0)) == digits


def is_written(digits: str, said: str, text: str) -> bool:
    """Says whether they are heard, all in figures, and stand together as one number.

    Digits that were read one by one may be grouped in any way. An amount may only have commas
    between its thousands, since 54.63 or 54, 63 would be another amount.
    """
    numbers = _NUMBER.findall(text)
    if not is_heard(digits, text) or len(numbers) != 1:
        return False
    if re.search(r"\b(hundred|thousand|million)\b", said):
        return numbers[0] in (digits, f"{int(digits):,}")
    return re.sub(r"\D", "", numbers[0]) == digits


def run(bench: Bench) -> None:
    print("\nNumbers")
    folder = bench.beside("numbers")
    rows = read_table(folder / "references.tsv")
    jobs = bench.attempt((folder / row["file"], {}) for row in rows)
    heard = written = 0
    for row, text in zip(rows, map(text_of, jobs), strict=True):
        heard += is_heard(row["digits"], text)
        if is_written(row["digits"], row["said"], text):
            written += 1
        else:
            print(f"    {row['file']} should have {row['digits']}: {text}")
    print(
        f"  {written} of {len(rows)} are exactly right and written as digits, "
        f"and {heard} are right in any form  {describe(jobs)}"
    )
