"""The evidence for AutoDev's own change, with what its task adds: the kind of work, set-up, approvals and CI."""

from autodev.agents.evidence import Verdict
from autodev.app.github import text
from autodev.app.github.checks import Report
from autodev.handlers.task import decisions
from autodev.handlers.task.change import Proof
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.verdict import CheckResult
from autodev.handlers.views import verdict
from autodev.handlers.views.markdown import folded, joined
from autodev.handlers.views.verdict import Conclusion

NO_PROOF_NEEDED = {"docs": "A change to the docs", "refactor": "A refactoring", "chore": "A change of this kind"}


def conclusion(data: TaskData, proof: Proof) -> Conclusion:
    """The verdict's wording, and whether that is enough for this kind of work."""
    evidence, kind = proof.evidence, data.plan.kind if data.plan else "chore"
    found = verdict.conclusion(evidence)
    if evidence.verdict == Verdict.NOT_RUN:
        return found._replace(sentence=f"{proof.not_run or found.sentence} Only the repository's CI tests this change.")
    if evidence.failing or evidence.test_aware or decisions.unaccepted(data, proof):
        return found
    if evidence.verdict == Verdict.UNPROVEN and kind in NO_PROOF_NEEDED and not verdict.lacks_a_service(evidence):
        return Conclusion(
            "No proof needed", f"{NO_PROOF_NEEDED[kind]} needs no test that fails on the base.", "success"
        )
    enough = evidence.fixed or (evidence.tested and kind != "bug") or (kind in NO_PROOF_NEEDED and evidence.head_passed)
    return found._replace(outcome="success" if enough else "neutral")


def setup_problem(data: TaskData, *, said: str = "") -> str:
    """Why the tests do not work on the base, unless that was just `said`, and the output."""
    if not (setup := data.setup).problem or (data.proof and data.proof.evidence.proven):
        return ""
    output = folded("Output on the base", text.fenced(setup.log)) if setup.log else ""
    return joined("" if setup.problem in said else text.line(setup.problem), output)


def how_run(data: TaskData, proof: Proof, said: Conclusion) -> str:
    """The commands that ran, and what went wrong beside the tests."""
    return joined(
        f"Run in the sandbox: {', '.join(map(text.code, proof.suites[:20]))}." if proof.evidence.ran else "",
        setup_problem(data, said=said.sentence),
        f"Still failing: {', '.join(map(text.code, proof.failed_checks))}." if proof.failed_checks else "",
    )


def markdown(data: TaskData, proof: Proof) -> str:
    said = conclusion(data, proof)
    held = "a writer must accept this with `/autodev approve`" if decisions.unaccepted(data, proof) else "accepted"
    # Until it is pushed, the head is a local commit, whose id the pushed one will not have.
    is_pushed = proof.evidence.head in (data.branch.head, *(commit.id for commit in data.branch.commits))
    evidence = proof.evidence if is_pushed else proof.evidence.model_copy(update={"head": ""})
    return verdict.markdown(evidence, said, notes=how_run(data, proof, said), held=held)


def report(data: TaskData, proof: Proof) -> Report:
    said = conclusion(data, proof)
    return Report(said.outcome, said.headline, markdown(data, proof), verdict.annotations(proof.evidence))


def in_words(data: TaskData, proof: Proof) -> str:
    """The evidence as plain text, for a terminal or a model."""
    evidence = proof.evidence
    trouble = [] if evidence.proven else [data.setup.problem.removeprefix(proof.not_run), data.setup.log]
    lines = [
        verdict.in_words(evidence, conclusion(data, proof), verdict.MOST_SHOWN),
        f"Run: {', '.join(proof.suites)}" if evidence.ran else "",
        *trouble,
        *(f"Still failing: {command}" for command in proof.failed_checks),
    ]
    return "\n".join(filter(None, lines))


def for_reviewer(data: TaskData) -> str:
    if data.proof is None:
        return ""
    found = data.ci.verdict.checks[:50] if data.ci.verdict else []
    checks = [f"{check.name}: {check_result(check.result)}" for check in found]
    return f"{in_words(data, data.proof)}\nCI: {'; '.join(checks) or 'none is set up for this commit'}."


def check_result(result: CheckResult) -> str:
    longer = {
        CheckResult.UNAPPROVED: "waiting for approval",
        CheckResult.MISSING: "required, but has not run",
        CheckResult.AS_ON_BASE: "already failing on the base",
    }
    return longer.get(result, result)
