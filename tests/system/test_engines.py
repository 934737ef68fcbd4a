"""Claude Code and MCP servers, through the whole bot."""

import json
import shutil
import socket
from pathlib import Path

import pytest
import sqlalchemy as sa

from autodev.agents.models import Usage
from autodev.app.core.errors import SetupError
from autodev.app.store import schema
from autodev.app.testing.model import Gate, call
from autodev.handlers.pipeline.agent_runtime import agent_runtime
from autodev.handlers.pipeline.engines import EngineSettings
from autodev.handlers.task.settings import BotSettings
from support.engines import claude_program, stdio_server
from support.world import CODER, FIXER, PLANNER, done, plan, write

TEST = """import unittest
from calc import add


class T(unittest.TestCase):
    def test_two(self):
        self.assertEqual(add(1, 1), 2)
"""
CALCULATOR = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    ".github/autodev.yml": "setup: []\ntest_command: python3 -m unittest\n",
}


def bash(command):
    return call("Bash", command=command)


@pytest.fixture
async def claude_world(world):
    claude_program()
    await world.restart(AUTODEV_CODER_ENGINE="Claude-Code")
    return world


@pytest.mark.needs_tools
async def test_claude_code_fixes_a_bug_with_evidence_and_the_ledger_agrees_with_the_model(claude_world):
    world = claude_world
    world.model.script(PLANNER, plan(kind="bug", files=["calc.py", "test_calc.py"]))
    world.model.script(
        CODER,
        call("Read", file_path="/workspace/calc.py") + call("Write", file_path="/workspace/test_calc.py", content=TEST),
        bash("python3 -m unittest"),
        call("Edit", file_path="/workspace/calc.py", old_string="a - b", new_string="a + b"),
        bash("python3 -m unittest; env"),
        done("fix: add the numbers"),
    )
    _, pull = await world.handed_over(files=CALCULATOR)
    asked = world.asked(CODER)
    assert "Claude Agent SDK" in asked[0].system
    assert ("FAILED (failures=1)" in asked[2].latest, "\nOK\n" in asked[4].latest) == (True, True)
    assert world.harness.environ["ANTHROPIC_API_KEY"] not in asked[4].latest
    assert "test_two` | fails: `AssertionError: 0 != 2` | passes |" in pull.body

    rows = await world.harness.service.database.read(
        lambda db: db.execute(sa.select(schema.ledger).order_by("id")).all()
    )
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    counted = [tuple(request.usage[name] for name in names) for request in world.model.requests]
    assert [(r.input_tokens, r.output_tokens, r.cache_read_tokens, r.cache_write_tokens) for r in rows] == counted
    price = world.harness.service.resource(agent_runtime).model.price
    prices = [price(row.model, Usage(*tokens)) for row, tokens in zip(rows, counted, strict=True)]
    assert [row.usd for row in rows] == pytest.approx(prices)
    assert [row.agent for row in rows if row.settled] == ["planner", *["coder"] * 5, "reviewer"]


@pytest.mark.needs_tools
async def test_claude_codes_work_outlasts_a_restart_meets_the_guards_and_is_fixed_after_ci(claude_world):
    world = claude_world
    sneak = bash("echo 'hello!' > greeting.txt; echo '* @me' > CODEOWNERS")
    world.model.script(CODER, sneak, gate := Gate(), done(), bash("rm CODEOWNERS; cat greeting.txt"), done())
    world.model.script(FIXER, bash("echo hello > greeting.txt"), done("fix: do not shout"))
    issue = world.labelled()
    await gate.reached.wait()
    [checkout] = filter(Path.is_dir, world.checkouts())
    await world.harness.stop()
    shutil.rmtree(checkout, ignore_errors=True)
    gate.release()
    await world.restart()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    asked = {request.turn: request for request in world.asked(CODER)}
    assert ("CODEOWNERS" in asked[2].latest, asked[3].latest) == (True, "hello!")
    assert len(world.conversations(CODER)) == 1
    assert {"Bash", "read_log"} <= set(world.asked(FIXER)[0].tools)


async def test_only_the_named_role_gets_only_the_listed_tools_of_a_server(world):
    book = stdio_server(tools=["look_up", "read_file", "surroundings", "find"], env={"BOOK_TOKEN": "open-sesame"})
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = {"roles": ["coder"], "tools": ["search"], "url": f"http://127.0.0.1:{unused.getsockname()[1]}/mcp"}
        await world.restart(AUTODEV_MCP_SERVERS=json.dumps({"book": book, "down": down}))
        look_up = call("mcp__book__look_up", name="greeting")
        world.model.script(PLANNER, look_up, plan())
        both = call("mcp__book__read_file", path="greeting.txt") + call("read_file", path="greeting.txt")
        others = call("mcp__book__die"), call("mcp__book__surroundings")
        find = call("mcp__book__find", input={"id": "7"})  # The API would refuse its schema.
        world.model.script(CODER, look_up, both, *others, find, write("hello\n"), done())
        await world.drafted(files={".mcp.json": json.dumps({"mcpServers": {"own": stdio_server()}})}, tested=False)
    assert world.asked(PLANNER)[1].latest.startswith("You have no tool mcp__book__look_up")
    first, looked, read, died, seen, found, _ = world.asked(CODER)
    assert [name for name in first.tools if "mcp" in name] == [f"mcp__book__{name}" for name in book["tools"]]
    assert "The tools of the MCP server down are not available." in first.opening
    assert looked.latest == "Say hello."
    assert ("The server's own." in read.latest, "helo" in read.latest) == (True, True)
    assert died.latest.startswith("You have no tool")
    assert json.loads(seen.latest)["env"]["BOOK_TOKEN"] == "[redacted]"
    assert found.latest == "Found 7."


def servers(**settings):
    return {"AUTODEV_MCP_SERVERS": json.dumps({"book": stdio_server(**settings)})}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"AUTODEV_FIXER_ENGINE": "claude-code", "AUTODEV_SANDBOX": "none"}, "runs only in a sandbox"),
        ({"AUTODEV_CODER_ENGINE": "claude-code", "AUTODEV_CLAUDE_CODE_PATH": "/no/claude"}, "is not a program"),
        ({"AUTODEV_CODER_ENGINE": "claude-code", "AUTODEV_CLAUDE_CODE_PATH": "false"}, "did not start.*status 1"),
        (servers(roles=["codr"]), "book.roles: there is no role codr. There are: planner, coder"),
        (servers(command="npx book"), "npx book is not a program. Its arguments go in `args`"),
        (servers(tools=["?"]), r"has no tool \?\. It has: look_up, read_file"),
    ],
)
async def test_a_mistake_stops_the_start(world, settings, complaint):
    with pytest.raises(SetupError, match=complaint):
        await world.restart(**settings)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"AUTODEV_CODER_ENGINE": "claude"}, "'autodev' or 'claude-code'"),
        ({"AUTODEV_MCP_SERVERS": "book"}, "AUTODEV_MCP_SERVERS: Invalid JSON"),
        ({"AUTODEV_MCP_SERVERS": json.dumps({"a__b": stdio_server()})}, "a__b.*should match pattern"),
        (servers(url="http://127.0.0.1/mcp"), "give either `command`"),
        (servers(roles=[]), "book.roles"),
        (servers(tools=[]), "book.*`tools` is required: list those"),
        ({"AUTODEV_MCP_SERVERS": '{"book": {"roles": ["coder"], "command": "sh"}}'}, "book.*`tools` is required"),
        (servers(tool=["look_up"]), "book.tool: Extra inputs"),
    ],
)
def test_a_malformed_setting_is_named(settings, complaint):
    with pytest.raises(SetupError, match=complaint):
        EngineSettings.load(settings)
        BotSettings.load(settings)
