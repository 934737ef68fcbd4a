"""The settings and the model's replies, before the upgrade and after it. An issue's title picks its replies."""

from autodev.app.testing.model import finish
from support.world import CODER, FIXER, PLANNER, REVIEWER, SPLITTER, answered, approve, done, plan, write

SETTINGS = {
    "AUTODEV_CATCH_UP_SECONDS": "100000000",
    "AUTODEV_CI_SETTLE_SECONDS": "0",
    "AUTODEV_MAX_OPEN_PULLS": "1",
}
TEST = "import unittest\n\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertTrue(True)\n"
OPTION = {"name": "Respell", "approach": "Edit it", "pros": ["Small"], "cons": ["None"]}
DRAFT = {"title": "It is misspelt", "kind": "bug", "problem": "A typo.", "expected": "hello", "observed": "helo"}
SINGLE_TURNS = {
    "researcher": finish(facts=["It says helo"], options=[OPTION], recommended="Respell", reason="It is small."),
    "challenger": finish(tried="Empty input.", findings=[]),
    "triage": finish(summary="A typo.", nature="change", complexity="XS", files=["greeting.txt"]),
    "issue writer": finish(**DRAFT, done=["It says hello"]),
    "answerer": finish(answer="It says helo.", sources=[{"path": "greeting.txt", "line": 1}]),
    "director": finish(appraisals=[{"goal": 1, "standing": "Half way."}], proposals=[]),
}


def script(model):
    """Queue what is the same before and after. Whatever was queued earlier comes first."""

    def always(role, *turns, about=""):
        model.script(role, *turns, about=about, repeat=True)

    always(CODER, write("hello there\n"), answered, about="# Feedback with id")
    always(PLANNER, plan(files=["greeting.txt", "requirements.txt"]), about="case dependencies")
    always(CODER, write("hello\n") + write("hello\n", "requirements.txt"), done(), about="case dependencies")
    skipped = TEST.replace("    def", '    @unittest.skip("no")\n    def')
    always(PLANNER, plan(files=["greeting.txt", "test_it.py"]), about="case weakened")
    always(CODER, write("hello\n") + write(skipped, "test_it.py"), done(), done(), about="case weakened")
    for red in ("case failure", "case fixing"):
        always(CODER, write("hello!\n"), done(), about=red)
    always(PLANNER, plan(files=["other.txt"]), about="case queue")
    always(CODER, write("four\n", "other.txt"), done(), about="case queue")
    parts = [{"title": f"Part {n}", "body": "Do it.", "size": "XS", "after": [1] * (n - 1)} for n in (1, 2)]
    always(SPLITTER, finish(parts=parts))
    always(CODER, write("hi\n"), done(), about="Part 2")
    always(PLANNER, plan())
    always(CODER, write("hello\n"), done())
    always(FIXER, write("hello\n"), done("style: do not shout"))
    always(REVIEWER, approve())
    for role, turn in SINGLE_TURNS.items():
        always(f"You are AutoDev's {role}", turn)
