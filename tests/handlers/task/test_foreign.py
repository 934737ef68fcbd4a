"""The pure decisions about other people's pull requests."""

import pytest

from autodev.agents.workspace import Diff, FileChange
from autodev.app.github.models import Pull
from autodev.handlers.pipeline.steps.findings import changed_parts
from autodev.handlers.task.foreign import route_for, undone
from autodev.handlers.task.suggestions import for_file


@pytest.mark.parametrize(
    ("author", "head_repository", "guarded", "route"),
    [
        ("ann", 1, False, "push"),
        ("ann", 1, True, "pull"),
        ("bob", 1, False, "pull"),
        ("renovate[bot]", 1, False, "push"),
        ("dependabot[bot]", 1, True, "pull"),
        ("other[bot]", 1, False, "pull"),
        ("ann", 2, False, "suggest"),
        ("ann", None, False, "suggest"),
    ],
)
def test_the_route_of_a_repair_that_ann_asks_for(author, head_repository, guarded, route):
    head, base = ({"ref": "a", "sha": "0", "repo": {"id": repository}} for repository in (head_repository, 1))
    pull = Pull(id=1, node_id="", number=1, title="", state="open", user={"login": author}, head=head, base=base)
    assert route_for(pull, "ann", guarded=guarded) == route


def adding(*lines):
    return Diff(files=[FileChange("pins", added_lines=tuple(enumerate(lines)))])


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        (['"a": 2'], [], True),
        (['"a": 2'], ['"a": 1.5'], True),
        (['"a": 2'], ['"a": 2,', '"b": 1'], False),
        (['"a": 2', "a later commit's"], ['"a": 2'], False),
        (['"a": 3'], ['"a": 3'], False),
    ],
)
def test_only_what_is_left_of_the_update_must_stay(before, after, lost):
    assert undone(adding('"a": 2'), adding(*before), adding(*after)) == ["pins"] * lost


@pytest.mark.parametrize(
    ("after", "shown", "expected"),
    [
        (b"a\nB\nc\n", {2}, [(2, 2, "B\n")]),
        (b"c\n", {1, 2}, [(1, 2, "")]),
        (b"a\nb\nc\nd\n", {3}, [(3, 3, "c\nd\n")]),
        (b"0\na\nb\nc\n", {1}, [(1, 1, "0\na\n")]),
        (b"A\nb\nC\n", {1, 2, 3}, [(1, 1, "A\n"), (3, 3, "C\n")]),
        (b"A\nb\nC\n", {1, 2}, []),
        (b"0\na\n1\nb\nc\n", {1, 2, 3}, []),
        (b"a\nb\nc", {1, 2, 3}, []),
        (b"a\r\nb\nc\n", {1, 2, 3}, []),
        (b"\xe9\nb\nc\n", {1, 2, 3}, []),
        (b"a\n\nc\n", {1, 2, 3}, []),
    ],
)
def test_a_file_is_changed_by_suggestions_wholly_or_not_at_all(after, shown, expected):
    assert [(each.first, each.last, each.text) for each in for_file("f", b"a\nb\nc\n", after, shown)] == expected


def test_a_rebase_leaves_to_review_only_the_files_in_which_the_change_differs():
    def part(name, at, line):
        return f"diff --git a/{name} b/{name}\nindex {at}..2\n@@ -{at} +{at} @@\n around {at}\n+{line}\n"

    before = part("a", 1, "same") + part("b", 1, "old")
    assert changed_parts(before, part("a", 7, "same") + part("b", 7, "new")) == part("b", 7, "new")
