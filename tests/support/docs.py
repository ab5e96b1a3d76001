"""The examples in the manual."""

import re

from tests.support.cluster import ROOT

DOCS = ROOT / "docs"


def examples(page, language):
    """Returns the code blocks in this language. `page` is a name under docs/, or a path."""
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
