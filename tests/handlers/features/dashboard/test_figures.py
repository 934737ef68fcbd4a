"""The sums and the text behind the pages."""

import math
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from autodev.app.framework.page import TaskPage
from autodev.app.ops import rollup
from autodev.app.store.figures import Tally, TaskEvents
from autodev.app.store.search import words_of
from autodev.app.web.dashboard import charts, diffs, formatting


def test_percentiles_are_within_13_percent_of_the_exact_ones():
    dice = random.Random(1)
    for size in (1, 2, 20, 100, 5000):
        seconds = sorted(1 + dice.lognormvariate(5, 2) for _ in range(size))
        buckets = Counter(map(rollup.bucket_of, seconds))
        for percent in (50, 95, 99):
            exact = seconds[math.ceil(size * percent / 100) - 1]
            assert charts.percentile(buckets, percent / 100) == pytest.approx(exact, rel=0.13)


def counted_in_two_goes(states, first):
    """Once when `first` events had happened, and once at the end."""
    tally = Tally()
    calls = [
        SimpleNamespace(at=at + 0.5, usd=1, tokens=10, agent="coder", model="m", settled=True)
        for at in range(len(states) - 1)
    ]
    for done, seen in ((0, states[:first]), (first, states)):
        events = [
            SimpleNamespace(run=run, state=state, at=at, agent=None, counted=at < done)
            for at, (run, state) in enumerate(seen)
        ]
        page = TaskPage("", merged=seen[-1][1] == "COMPLETED")
        rollup.count_events(tally, ["*"], TaskEvents(None, 0, events, calls, []), page)
    counts = tally.days["*", 0] | tally.runs[0, "*", "m"]
    return {name: count for name, count in counts.items() if count and not name.startswith("t:")}


@pytest.mark.parametrize("first", range(1, 6))
def test_a_retry_and_a_merge_that_was_heard_of_late_count_once_whenever_they_are_rolled_up(first):
    states = [(1, "NEW"), (1, "FAILED"), (2, "NEW"), (2, "CANCELLED"), (2, "COMPLETED")]
    endings = {"FAILED": 1, "COMPLETED": 1, "merged": 1, "unmerged": 1, "attempts:1": 1}
    assert counted_in_two_goes(states, first) == {"started": 2, "usd": 4, "tokens": 40, **endings}


def test_words_ignore_case_accents_and_punctuation():
    assert words_of("Crème_BRÛLÉE, slug.py 登录") == {"creme", "brulee", "slug", "py", "登", "录"}


def test_prose_has_code_and_stress_but_no_markup_of_its_own():
    assert formatting.prose("<a> `<b>` **&**") == "&lt;a&gt; <code>&lt;b&gt;</code> <b>&amp;</b>"


def test_a_diff_hides_nothing():
    [script, picture] = diffs.files_of(
        "diff --git a/run.sh b/run.sh\nold mode 100644\nnew mode 100755\n--- a/run.sh\n+++ b/run.sh\n"
        "@@ -1 +1 @@\n-ok\r\n+o\u202ek\x0c\n"
        "diff --git a/a.png b/a.png\nnew file mode 100644\nindex 0000000..1111111\n"
        "GIT binary patch\nliteral 1\nIcmZPo000310RR91\n\nliteral 0\nHcmV?d00001\n\n"
    )
    assert script.lines[1:] == [("removed", 1, None, "ok"), ("added", None, 1, "o<U+202E>k<U+000C>")]
    assert ("new mode 100755" in script.note, picture.path, picture.note) == (True, "a.png", "binary, new")


def test_a_long_diff_says_how_much_is_left_out():
    [file] = diffs.files_of("--- a/a\n+++ b/a\n@@ -0,0 +1,4000 @@\n" + "+x\n" * 4000)
    assert (len(file.lines), file.left_out) == (3000, 1001)
