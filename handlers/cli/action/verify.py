"""The second half of `verify`: run the tests, and give the evidence as a summary, annotations and outputs."""

import re
from collections.abc import Mapping
from pathlib import Path

from autodev.agents.evidence import Evidence, Verdict
from autodev.agents.sandbox import Sandbox, SandboxUnavailable
from autodev.agents.sandbox.unconfined import Unconfined
from autodev.app.cli.terminal import say
from autodev.app.core.errors import Failure, SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.handlers.cli.action.history import BASE, HEAD, history_folder
from autodev.handlers.cli.action.runner import Runner
from autodev.handlers.cli.comparison import find_comparison
from autodev.handlers.cli.verify import NoRecipe, gather
from autodev.handlers.pipeline.agent_runtime import start_sandbox
from autodev.handlers.task.settings import BotSettings, with_runner_mounted
from autodev.handlers.views import verdict
from autodev.handlers.views.markdown import joined

UNCONFINED = "The sandbox does not start on this hosted runner, so the tests ran without it."


def failing_verdicts(typed: str) -> set[Verdict]:
    words = set(re.findall(r"[\w-]+", typed.lower().replace("-", "_")))
    if not words or (words != {"never"} and not words <= set(Verdict)):
        raise SetupError(f"The input `fail-on` cannot be {typed!r}. Give `never`, or some of: {', '.join(Verdict)}.")
    return {each for each in Verdict if each in words}


async def verify(runner: Runner) -> None:
    failing, command = failing_verdicts(runner.input("fail-on")), runner.input("test-command") or None
    setup = runner.choice("setup", "true", "false") == "true"
    environ = with_runner_mounted(runner.environ, command)
    sandbox, history = await _open_sandbox(runner, environ), history_folder(runner)
    compared = await find_comparison(history, BASE, HEAD)
    try:
        # A hosted runner installs a pull request's dependencies for its CI too.
        evidence = await gather(
            history, compared, command, environ, setup=setup, sandbox=sandbox, head_may_install=runner.is_hosted
        )
    except NoRecipe as error:
        evidence = Evidence(base=compared.base, head=compared.head, not_run=[error.cause], excerpt=error.log)
    _show(runner, evidence, UNCONFINED if isinstance(sandbox, Unconfined) else "")
    if evidence.verdict in failing:
        said = verdict.conclusion(evidence)
        raise Failure(f"{said.headline}. {said.sentence}")


async def _open_sandbox(runner: Runner, environ: Mapping[str, str]) -> Sandbox:
    settings, required = BotSettings.load(environ), runner.choice("sandbox", "auto", "required") == "required"
    try:
        return await start_sandbox(settings, ServiceSettings.load(environ))
    except SandboxUnavailable as error:
        if required or not runner.is_hosted:
            who = "The workflow requires" if required else "A self-hosted runner needs"
            raise SetupError(f"{who} the sandbox. {error}") from error
        say(f"{UNCONFINED} {str(error).splitlines()[0]}")
    return Unconfined(runner.folder / "root", [Path(mount) for mount in settings.sandbox_mounts], settings.sandbox_env)


def _show(runner: Runner, evidence: Evidence, note: str) -> None:
    say(joined("" if evidence.ok else evidence.excerpt, verdict.in_words(evidence)))
    runner.summarise(
        f"## {verdict.CHECK}\n\n{verdict.markdown(evidence, notes=joined(note, verdict.output(evidence)))}"
    )
    for found in verdict.annotations(evidence):
        place = {"file": found.path, "line": found.line, "endLine": max(found.line, found.last_line or 0)}
        runner.annotate(found.level, found.message, title=found.title, **place)
    (file := runner.folder / "evidence.json").write_text(evidence.model_dump_json(indent=2), "utf-8")
    for name, value in {"verdict": evidence.verdict, "proven": str(evidence.proven).lower(), "evidence": file}.items():
        runner.set_output(name, value)
