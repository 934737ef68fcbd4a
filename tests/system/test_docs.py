import re

import pytest

from support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/README.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_map_names_only_what_exists():
    page = (ROOT / "docs/develop/map.md").read_text("utf-8")
    named = re.findall(r"`((?:app|agents|handlers|tests)/[\w/.]*)`", page)
    for package, rows in re.findall(r"^\| in `(\w+)/` .*\n((?:\|.*\n)+)", page, re.M):
        named += [f"{package}/{name}" for name in re.findall(r"`(\w+(?:/|\.py))`", rows)]
    assert len(named) > 60 and [path for path in named if not (ROOT / path).exists()] == []
    starts = re.findall(r"^\d+\. `(\S+)` \(`(\w+)`\)", page, re.M)
    assert len(starts) == len(re.findall(r"^\d+\. ", page, re.M))
    for path, name in starts:
        assert re.search(rf"(def|class) {name}\b", (ROOT / path).read_text("utf-8")), f"{path} has no {name}"
