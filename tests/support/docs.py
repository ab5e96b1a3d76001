"""The examples in the manual."""

import re

from tests.support.cluster import ROOT

DOCS = ROOT / "docs"


def examples(page, language, section=None):
    """Returns a page's code blocks in one language. `page` is a name under docs/, or a path.

    `section` is the title of a second-level heading, and limits the search to that section.
    """
    text = (DOCS / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
