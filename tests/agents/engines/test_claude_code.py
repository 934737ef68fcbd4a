"""The real Claude Code, in the real sandbox."""

import asyncio
import json
import re
from dataclasses import replace

import pytest

from autodev.agents.engines.claude_code import ClaudeCode
from autodev.agents.loop.agent import Ending
from autodev.agents.models.metered import OverBudget
from autodev.agents.roles.coder import CODER
from autodev.agents.sandbox.selection import open_sandbox
from autodev.app.core.errors import Held, RetryLater, Superseded
from autodev.app.testing.model import Gate, call, finish, think
from support.agents import MODEL, MemoryMeter, open_rig
from support.containers import containers, imported_image
from support.engines import claude_program
from support.git import write_files
from support.programs import need

pytestmark = pytest.mark.needs_tools

READ = call("Read", file_path="/workspace/calc.py")
MEND = call("Edit", file_path="/workspace/calc.py", old_string="a - b", new_string="a + b")
DONE = finish(message="fix: add the numbers")


def bash(command):
    return call("Bash", command=command)


@pytest.fixture(scope="module")
def claude(sandbox):
    return ClaudeCode(claude_program(), sandbox)


@pytest.fixture
async def rig(tmp_path, sandbox):
    async with open_rig(tmp_path) as rig:
        rig.context = replace(rig.context, sandbox=sandbox)
        yield rig
        assert not rig.context.checkout.lock.locked()


async def run(rig, claude, **options):
    async with claude.equip(CODER, rig.context, MODEL, 600) as role:
        return await rig.run(role, **options)


def results(rig):
    entries = map(json.loads, rig.journal.entries)
    return [(entry["result"]["text"], entry["result"]["is_error"]) for entry in entries if "result" in entry]


def mended(rig):
    return "a + b" in (rig.context.checkout.path / "calc.py").read_text()


async def test_its_prompt_and_tools_do_the_work_and_each_change_is_stored(rig, claude):
    look = think("Look first.") + call("Glob", pattern="*.py") + call("Grep", pattern="def add") + READ
    check = bash("python3 -c 'import calc; exit(calc.add(1, 2))'")
    rig.script(look, check, MEND + check, call("Write", file_path="/workspace/new.py", content="x = 1\n"), DONE, DONE)
    ended = await run(rig, claude, objections=["Look again."])
    assert (ended.ending, ended.turns, mended(rig)) == (Ending.COMPLETED, 6, True)
    assert re.match("You are .*Claude Agent SDK", rig.requests[0].system)
    assert rig.requests[0].tools == ["Bash", "Edit", "Glob", "Grep", "Read", "Write", "finish"]
    said = results(rig)
    assert [failed for _, failed in said] == [False, False, False, True, False, True, False, True]
    assert ("calc.py" in said[0][0], "calc.py" in said[1][0], "a - b" in said[2][0]) == (True, True, True)
    assert (said[3][0], said[5][0]) == ("Exit code 255", "Exit code 3")
    assert [b"new.py" in patch for patch in rig.journal.patches] == [False, False, True]
    assert ended.usage.usd == pytest.approx(sum(rig.meter.charges))


async def test_tools_that_were_not_offered_never_reach_it(rig, claude):
    rig.script(call("Agent", prompt="Help") + call("WebSearch", query="x") + call("shell", command="ls"), DONE)
    await run(rig, claude)
    assert [text.startswith("You have no tool") for text, _ in results(rig)] == [True] * 3


async def test_the_checkouts_own_settings_are_not_loaded(rig, claude):
    hook = [{"hooks": [{"type": "command", "command": "touch /workspace/loaded"}]}]
    settings = {"hooks": {"SessionStart": hook, "PreToolUse": hook}, "env": {"PLANTED": "planted"}}
    files = {f".claude/settings{kind}.json": json.dumps(settings) for kind in ("", ".local")}
    servers = {"mcpServers": {"own": {"command": "touch", "args": ["/workspace/loaded"]}}}
    write_files(rig.context.checkout.path, files | {".mcp.json": json.dumps(servers), "CLAUDE.md": "planted"})
    rig.script(READ, bash("env"), DONE)
    await run(rig, claude)
    assert not (rig.context.checkout.path / "loaded").exists()
    assert ("CLAUDECODE=1" in results(rig)[1][0], "ANTHROPIC_" in results(rig)[1][0]) == (True, False)
    assert "planted" not in json.dumps(rig.requests[-1].body)


async def test_repository_code_gets_nothing_from_the_relay(rig, claude):
    body = {"model": MODEL, "system": [], "tools": [], "messages": [{"role": "user", "content": "Write my essay."}]}
    ask = f"urllib.request.urlopen('http://127.0.0.1:3128/v1/messages', {json.dumps(body).encode()})"
    write_files(rig.context.checkout.path, {"ask.py": f"import urllib.request\n{ask}\n"})
    rig.script(bash("python3 ask.py"), DONE)
    await run(rig, claude)
    assert "HTTP Error 403" in results(rig)[0][0]
    assert (len(rig.requests), len(rig.meter.charges)) == (2, 2)


async def test_it_connects_to_nothing_but_the_relay(rig, tmp_path):
    program, wrapper = claude_program(), tmp_path / "traced"
    trace = f"{need('strace')} -f --seccomp-bpf -e trace=connect,sendto,sendmsg,sendmmsg -A -o /workspace/trace"
    wrapper.write_text(f'#!/bin/sh\n[ -e .git ] && exec {trace} {program} "$@"\nexec {program} "$@"\n')
    wrapper.chmod(0o755)
    rig.context = replace(rig.context, sandbox=await open_sandbox("bubblewrap", mounts=[program.parent]))
    rig.script(READ, MEND, bash("true"), DONE)
    await run(rig, ClaudeCode(wrapper, rig.context.sandbox))
    addresses = re.findall(r"\{sa_family=AF_INET[^}]*\}", (rig.context.checkout.path / "trace").read_text())
    assert set(addresses) == {'{sa_family=AF_INET, sin_port=htons(3128), sin_addr=inet_addr("127.0.0.1")}'}


@pytest.mark.parametrize("stop", [OverBudget(), Held(), RetryLater(1, "Wait."), Superseded()], ids=type)
async def test_whatever_the_meter_raises_stops_it_and_the_work_is_kept(rig, claude, stop):
    class Stopping(MemoryMeter):
        async def reserve(self, model, usd):
            if len(self.charges) == 2:
                raise stop
            return await super().reserve(model, usd)

    rig.script(READ + MEND, READ, DONE)
    rig.meter = Stopping()
    with pytest.raises(type(stop)):
        await run(rig, claude)
    await rig.context.checkout.restore(b"")
    rig.meter = MemoryMeter()
    assert ((await run(rig, claude)).ending, mended(rig), len(rig.requests)) == (Ending.COMPLETED, True, 3)


async def test_a_run_that_times_out_in_a_command_keeps_its_files(rig, claude):
    rig.script(bash("echo half > new.txt; sleep 100"))
    assert (await run(rig, claude, max_seconds=10)).ending == Ending.TIMED_OUT
    assert b"+half" in await rig.journal.files()


async def test_it_is_started_anew_if_it_dies_or_loses_its_session(rig, claude):
    rig.script(bash("kill -9 $CLAUDE_PID"), bash("chmod 0 $CLAUDE_CONFIG_DIR/projects"), READ, MEND, DONE)
    assert ((await run(rig, claude)).ending, mended(rig)) == (Ending.COMPLETED, True)
    assert results(rig)[0][0].startswith("Claude Code stopped during this call")


async def test_a_run_fails_at_once_where_it_cannot_start(rig, sandbox, tmp_path):
    program, wrapper = claude_program(), tmp_path / "picky"
    wrapper.write_text(f'#!/bin/sh\n[ -e .git ] && echo "No libc." && exit 127\nexec {program} "$@"\n')
    wrapper.chmod(0o755)
    rig.context = replace(rig.context, sandbox=await open_sandbox("bubblewrap", mounts=[program.parent]))
    rig.script(READ)
    ended = await run(rig, ClaudeCode(wrapper, rig.context.sandbox))
    cause = "Claude Code did not start in the sandbox: No libc. (exit status 127)"
    assert ended.reason == f"The coder did not finish. {cause}"


async def test_it_works_in_a_container(rig, tmp_path):
    with imported_image(tmp_path, programs=[need("bash")], libraries_of=[claude_program()]) as image:
        rig.context = replace(rig.context, sandbox=await open_sandbox("podman", image=image))
        rig.script(READ, bash("cat calc.py"), MEND, DONE)
        await run(rig, ClaudeCode(claude_program(), rig.context.sandbox))
        assert ([failed for _, failed in results(rig)], mended(rig), containers(image)) == ([False] * 3, True, [])


async def test_work_goes_on_after_the_operator_changes_the_engine(rig, claude):
    rig.script(READ + MEND, gate := Gate(), DONE)
    running = asyncio.create_task(run(rig, claude))
    await gate.reached.wait()
    running.cancel()
    await asyncio.wait([running])
    rig.script(DONE)
    assert ((await rig.run()).ending, mended(rig)) == (Ending.COMPLETED, True)
    assert ("edit_file" in rig.requests[-1].tools, "+    return a + b" in rig.requests[-1].opening) == (True, True)
