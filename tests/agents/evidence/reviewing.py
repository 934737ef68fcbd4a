"""Reviews a change that is given as the texts of its files, by path."""

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.weakening.review import review_change


def review(before, after):
    before, after = ({path: text.encode() for path, text in side.items()} for side in (before, after))
    return review_change(ChangedFiles([], before, after, on_test_side([*before, *after], {*before, *after})))
