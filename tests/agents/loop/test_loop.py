import asyncio
import itertools
import json
from dataclasses import replace

import pytest

from autodev.agents.loop.agent import Ending
from autodev.agents.loop.role import RequestContent, TaskDescription
from autodev.agents.loop.transcript import NOT_ACCEPTED
from autodev.agents.models import Image, ModelUnavailable
from autodev.agents.models.metered import OverBudget
from autodev.agents.roles.coder import coder_input
from autodev.agents.roles.planner import Plan
from autodev.app.testing.model import (
    Gate,
    Turn,
    call,
    context_full,
    finish,
    http_error,
    max_tokens,
    overloaded,
    pause,
    refusal,
    say,
    think,
)
from support.agents import PLAN, TASK, MemoryJournal, open_rig
from support.git import write_files
from support.images import picture

READ = call("read_file", path="calc.py")
MEND = call("edit_file", path="calc.py", old="a - b", new="a + b")
DONE = finish(message="fix: add the numbers")


@pytest.fixture
async def rig(tmp_path):
    async with open_rig(tmp_path) as rig:
        yield rig


def mended(rig):
    return "a + b" in (rig.context.checkout.path / "calc.py").read_text()


async def test_works_until_it_finishes(rig):
    progress = []
    rig.context = replace(rig.context, progress=progress.append)
    rig.script(think("Look first.") + say(" ") + READ + call("list_files"), MEND, DONE)
    run = await rig.run(effort="high")
    assert (run.ending, run.result.message, run.turns) == (Ending.COMPLETED, "fix: add the numbers", 3)
    assert mended(rig)
    assert progress == ["read_file calc.py", "list_files .", "edit_file calc.py"]
    assert run.usage.usd == pytest.approx(sum(rig.meter.charges))
    assert rig.requests[1].body["messages"][1]["content"][0]["thinking"] == "Look first."
    assert rig.requests[0].body["output_config"] == {"effort": "high"}
    assert [bool(patch) for patch in rig.journal.patches] == [False, True]


@pytest.mark.faults
async def test_resumes_after_any_entry_without_asking_for_a_stored_turn(rig):
    stored = []

    class Recording(MemoryJournal):
        async def append(self, entry, files=None):
            await super().append(entry, files)
            stored.append(MemoryJournal(list(self.entries), list(self.patches)))

    rig.journal = Recording()
    rig.script(MEND + call("write_file", path="new.py", content="x = 1\n"), say("Hm."), DONE)
    whole = await rig.run()
    patch, sent = await rig.context.checkout.patch(), [request.body for request in rig.requests]
    for rig.journal in stored:
        turns = sum(entry["kind"] == "replied" for entry in await rig.journal.load())
        rig.requests.clear()
        write_files(rig.context.checkout.path, {"calc.py": "half written", "litter": ""})
        run = await rig.run(agent_input=coder_input(TaskDescription(RequestContent("Reworded since")), Plan(**PLAN)))
        assert (run.input_hash, run.output_hash, run.turns) == (whole.input_hash, whole.output_hash, 3)
        assert [request.body for request in rig.requests] == sent[turns:]
        assert await rig.context.checkout.patch() == patch


@pytest.mark.faults
async def test_images_survive_a_restart(rig):
    request = RequestContent("See the picture", images=[Image("image/png", picture())])
    rig.script(overloaded(3), DONE)
    with pytest.raises(ModelUnavailable):
        await rig.run(agent_input=coder_input(TaskDescription(request), Plan(**PLAN)))
    await rig.run()
    assert rig.requests[-1].body["messages"][0]["content"][0]["source"]["data"] == request.images[0].encoded


async def test_each_objection_is_put_once(rig):
    rig.script(DONE, MEND, finish(message="fix: second try"))
    await rig.run()
    for _ in range(2):
        run = await rig.run(objections=["The tests fail."])
        assert (run.result.message, len(rig.requests)) == ("fix: second try", 3)
    result, said = rig.requests[1].body["messages"][-1]["content"]
    assert (result["content"], said) == (NOT_ACCEPTED, {"type": "text", "text": "The tests fail."})


async def test_an_objection_that_was_sent_inside_a_result_stays_there(rig):
    rig.script(DONE, MEND, DONE)
    await rig.run(objections=["The tests fail."], max_turns=2)
    rig.journal.entries[:] = [entry.replace(', "as_text": true', "") for entry in rig.journal.entries]
    assert (await rig.run(objections=["The tests fail."])).ending is Ending.COMPLETED
    assert [block["content"] for block in rig.requests[-1].body["messages"][2]["content"]] == ["The tests fail."]


async def test_near_its_cap_it_asks_for_less_and_stops_only_when_that_is_too_little(rig):
    rig.script(READ, max_tokens(), DONE)
    rig.meter.budget = 0.1
    with pytest.raises(OverBudget):
        await rig.run()
    assert sum(rig.meter.charges) <= 0.1
    rig.meter.budget = 5
    assert (await rig.run()).ending is Ending.COMPLETED
    assert [request.body["max_tokens"] for request in rig.requests] == [4000, 8000, 64_000]


async def test_a_model_that_cannot_see_is_told_of_the_images(rig):
    rig.script(http_error(500, "image input is not supported"))
    rig.script(DONE)
    request = RequestContent("See the picture", images=[Image("image/png", picture())])
    run = await rig.run(agent_input=coder_input(replace(TASK, request=request), Plan(**PLAN)))
    [said] = rig.requests[-1].body["messages"][0]["content"]
    assert (run.ending, "cannot be shown to you" in said["text"]) == (Ending.COMPLETED, True)


@pytest.mark.parametrize(
    ("slip", "told"),
    [
        (finish(notes="x"), "message: Field required"),
        (finish(message="Fixed it"), "type: subject"),
        (DONE + call("edit_file", path="calc.py", old="absent", new="x"), "another call in this turn failed"),
        (call("read_file"), "path: Field required"),
        (call("shell", command="true"), "You have no tool shell"),
        (say("All done!"), "call `finish`"),
    ],
)
async def test_a_slip_goes_back_to_the_model(rig, slip, told):
    rig.script(slip, DONE)
    assert (await rig.run()).ending is Ending.COMPLETED
    assert told in rig.requests[1].latest


@pytest.mark.parametrize(
    ("turns", "reason"),
    [
        ([say("I cannot.")] * 3, "without a result. Its last words: I cannot."),
        ([Turn(())], "without a result"),
        ([refusal(), MEND], "declined the request (cyber)"),
        ([max_tokens(3), MEND], "output limit"),
        ([context_full()], "does not fit"),
        ([READ] * 6, "all 5 of its turns"),
    ],
)
async def test_fails_plainly_and_does_not_pay_twice(rig, turns, reason):
    rig.script(*turns)
    run = await rig.run(max_turns=5)
    asked = len(rig.requests)
    assert (run.ending, run.result, mended(rig)) == (Ending.FAILED, None, False)
    assert reason in run.reason
    assert (await rig.run(max_turns=5), len(rig.requests)) == (run, asked)


async def test_is_warned_before_its_turns_run_out(rig):
    rig.script(READ, READ, DONE)
    await rig.run(max_turns=4)
    assert ["3 turns left" in request.latest for request in rig.requests] == [False, True, False]


async def test_a_truncated_call_is_never_run(rig):
    rig.script(max_tokens(), MEND + READ, DONE)
    assert (await rig.run()).ending is Ending.COMPLETED
    first, second, third = rig.requests
    assert "cut off" in second.latest
    assert second.body["max_tokens"] == 2 * first.body["max_tokens"]
    assert third.latest.startswith("Edited calc.py")


async def test_a_paused_turn_is_sent_back_as_it_is(rig):
    rig.script(pause(), DONE)
    assert (await rig.run()).ending is Ending.COMPLETED
    assert rig.requests[1].body["messages"][-1]["role"] == "assistant"


@pytest.mark.parametrize("in_reply", [False, True])
async def test_a_full_context_starts_afresh_with_the_work_so_far(rig, in_reply):
    rig.script(MEND, context_full(in_reply=in_reply))
    rig.script(DONE)
    assert (await rig.run()).ending is Ending.COMPLETED
    fresh = rig.requests[-1]
    assert fresh.turn == 0
    assert "add() subtracts" in fresh.opening
    assert "+    return a + b" in fresh.opening


@pytest.mark.faults
async def test_working_time_counts_across_restarts(rig):
    rig.script(Gate(), DONE)
    assert (await rig.run(max_seconds=0.3)).ending is Ending.TIMED_OUT
    reserved = len(rig.meter.reserved)
    again = await rig.run(max_seconds=0.3)
    assert (again.ending, again.reason) == (Ending.TIMED_OUT, "The coder did not finish in 0.3 s.")
    assert len(rig.meter.reserved) == reserved


async def test_a_command_ends_with_the_run_and_its_work_is_kept(rig, sandbox):
    rig.context = replace(rig.context, sandbox=sandbox)
    rig.script(call("shell", command="echo kept > note; sleep 100"))
    assert (await rig.run(max_seconds=2)).ending is Ending.TIMED_OUT
    assert b"+kept" in await rig.journal.files()


async def test_a_call_cancelled_in_mid_stream_is_charged_so_far_and_is_asked_again(rig):
    gate = Gate()
    rig.script(gate, MEND, DONE)
    running = asyncio.create_task(rig.run())
    await gate.reached.wait()
    running.cancel()
    await asyncio.wait([running])
    assert (0 < rig.meter.charges[0] < rig.meter.reserved[0] / 10, mended(rig)) == (True, False)
    gate.release()
    assert (await rig.run()).turns == 2


async def test_goes_on_once_the_budget_is_raised(rig):
    def spend_the_rest(request):
        rig.meter.budget = 0
        return MEND

    rig.script(spend_the_rest, DONE)
    with pytest.raises(OverBudget):
        await rig.run()
    assert b"a + b" in await rig.journal.files()
    rig.meter.budget = 5
    assert ((await rig.run()).ending, len(rig.requests)) == (Ending.COMPLETED, 2)


async def test_a_long_run_is_mostly_cached_and_fits_fifty_cents(rig):
    write_files(
        rig.context.checkout.path, {"long.py": "".join(f"value_{n} = compute({n}, 'x')\n" for n in range(2000))}
    )
    rig.meter.budget = 0.5
    rig.script(*(call("read_file", path="long.py", start=n * 100 + 1, end=n * 100 + 100) for n in range(19)), DONE)
    run = await rig.run()
    bodies = [request.body for request in rig.requests]
    sent = [json.dumps([body["tools"], body["system"], *body["messages"]])[:-1] for body in bodies]
    assert run.turns == 20
    assert all(later.startswith(earlier) for earlier, later in itertools.pairwise(sent))
    unchanged = sum(map(len, sent[:-1])) / sum(map(len, sent))
    cached = run.usage.cache_read_tokens / run.usage.total_input_tokens
    print(f"unchanged {unchanged:.1%}, cached {cached:.1%}, ${run.usage.usd:.2f}, reserved {rig.meter.reserved[::19]}")
    assert min(unchanged, cached) >= 0.85
    assert all(charge <= worst for charge, worst in zip(rig.meter.charges, rig.meter.reserved, strict=True))
