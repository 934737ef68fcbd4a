"""What differs between back ends, and what lies around them. test_back_ends.py holds what they share."""

import contextlib
import json
import sys
import time
from typing import get_args

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from autodev.agents.models import (
    AccountSpent,
    Conversation,
    Image,
    ModelError,
    ModelRequest,
    ModelUnavailable,
    Progress,
    Reply,
    Stop,
    ToolCall,
    Usage,
    UserTurn,
    split_id,
)
from autodev.agents.models.metered import estimated_usage, input_tokens
from autodev.agents.models.prices import cost
from autodev.app.core.errors import SetupError
from autodev.app.core.logs import Redactor
from autodev.app.testing.model import ScriptedModel, http_error, max_tokens, say
from autodev.handlers.pipeline.back_ends import BackEndSettings, at_vendors, missing_credential, open_model
from autodev.handlers.pipeline.diagnoses import diagnose_models
from support.back_ends import HELLO, IDS, Desk, keep_from_the_machines_credentials

MILLIONS = Usage(1_000_000, 1_000_000, 1_000_000, 1_000_000)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    keep_from_the_machines_credentials(monkeypatch)


@pytest.fixture
async def scripted():
    async with ScriptedModel(api_key="the-key") as scripted:
        yield scripted


def price(model_id, usage, **environ):
    return open_model({"AUTODEV_MODEL": model_id, **environ}).price(model_id, usage)


@pytest.mark.parametrize(
    ("model_id", "parts"),
    [
        ("claude-opus-5-5", ("anthropic", "claude-opus-5-5")),
        ("anthropic.claude-v1:0", ("anthropic", "anthropic.claude-v1:0")),
        ("OpenAI: gpt-6-sol", ("openai", "gpt-6-sol")),
        ("local:qwen3:8b", ("local", "qwen3:8b")),
        ("bedrock:arn:aws:bedrock:eu-west-1:1:x/y", ("bedrock", "arn:aws:bedrock:eu-west-1:1:x/y")),
    ],
)
def test_an_id_names_its_back_end(model_id, parts):
    assert split_id(model_id) == parts


@pytest.mark.parametrize("model_id", ["ollama:qwen3", "openai:"])
@pytest.mark.parametrize("start", [open_model, missing_credential])
def test_a_wrong_id_stops_the_start(start, model_id):
    with pytest.raises(SetupError, match="with one of anthropic, bedrock, vertex, openai, local"):
        start({"AUTODEV_CODER_MODEL": model_id})


@pytest.mark.parametrize(
    ("model_id", "module"), [(IDS["bedrock"], "boto3"), (IDS["vertex"], "google.auth"), (IDS["openai"], "openai")]
)
def test_a_missing_extra_is_named(monkeypatch, model_id, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SetupError, match=rf"autodev-bot\[{split_id(model_id)[0]}\]"):
        open_model({"AUTODEV_MODEL": model_id})


def test_each_model_in_use_needs_its_own_credential_and_no_other():
    environ = {"AUTODEV_MODEL": IDS["openai"], "OPENAI_API_KEY": "key"}
    assert missing_credential(environ) is None
    assert missing_credential(environ | {"AUTODEV_REVIEWER_MODEL": IDS["anthropic"]}) == "ANTHROPIC_API_KEY"
    half = {"AUTODEV_MODEL": IDS["bedrock"], "AWS_DEFAULT_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "id"}
    assert missing_credential(half) == "AWS_SECRET_ACCESS_KEY"


@pytest.mark.parametrize(("back_end", "model_id"), IDS.items())
async def test_a_trial_knows_a_stand_in_from_a_vendor(scripted, back_end, model_id):
    assert at_vendors({"AUTODEV_MODEL": model_id}) == (back_end != "local")
    assert not at_vendors(Desk(scripted, model_id).environ())


def test_the_operators_price_comes_before_the_bundled_one():
    own = json.dumps({"claude-opus-5-5": {"input": 1, "output": 2, "cache_read": 0}})
    assert price("claude-sonnet-5-5", MILLIONS, AUTODEV_PRICES=own) == pytest.approx(2 + 10 + 0.1 + 2.5)
    assert price("claude-opus-5-5", MILLIONS, AUTODEV_PRICES=own) == 1 + 2 + 0 + 1


def test_regions_and_long_prompts_cost_more():
    assert price("bedrock:eu.anthropic.claude-sonnet-5-5", MILLIONS) == pytest.approx(14.6 * 1.1)
    assert price(IDS["vertex"], MILLIONS, CLOUD_ML_REGION="europe-west1") == pytest.approx(14.6 * 1.1)
    assert price(IDS["vertex"], MILLIONS) == pytest.approx(14.6)
    assert price(IDS["openai"], Usage(400_000)) > 4 * price(IDS["openai"], Usage(100_000))


@pytest.mark.parametrize("model_id", ["local:gpt-6-sol", "local:claude-sonnet-5-5", "vertex:gemma-3"])
def test_only_the_operator_can_make_a_model_free(model_id):
    with pytest.raises(SetupError, match="AUTODEV_PRICES"):
        price(model_id, MILLIONS)
    assert price(model_id, MILLIONS, AUTODEV_PRICES=json.dumps({model_id: {"input": 0, "output": 0}})) == 0


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text(), st.text(), st.integers(0, 9)), max_size=4))
def test_the_bound_is_a_token_a_byte_whatever_another_model_counted(rounds):
    turns = []
    for asked, said, counted in rounds:
        call = ToolCall("id", "write", {"text": said})
        turns += [UserTurn(asked * 999), Reply(Stop.DONE, Usage(counted), said * 999, (call,), model="another")]
    size = sum(len((asked + said).encode()) * 999 for asked, said, _ in rounds)
    assert input_tokens(Conversation("", tuple(turns)), "mine") >= size


def test_the_bound_starts_from_the_models_own_count_reasoning_included():
    turns = (UserTurn("x" * 90_000), Reply(Stop.DONE, Usage(20_000, 7_000), "Hm.", model="mine"), HELLO)
    assert 27_000 < input_tokens(Conversation("", turns), "mine") < 28_000


def test_only_the_model_that_paused_takes_up_its_turn():
    paused = Conversation("", (HELLO, Reply(Stop.PAUSED, Usage(), "Hm.", model="mine")))
    assert (paused.as_sent_to("mine"), paused.as_sent_to("another").turns[-1]) == (paused, UserTurn("Go on."))


def test_every_secret_setting_is_redacted():
    fields = BackEndSettings.model_fields.values()
    environ = {field.alias: f"{field.alias}-value" for field in fields if field.annotation == SecretStr | None}
    assert Redactor(environ)(" ".join(environ.values())).split() == ["[redacted]"] * 6


async def test_the_doctor_checks_each_model_in_use(scripted):
    roles = ["AUTODEV_MODEL", *(f"AUTODEV_{role}_MODEL" for role in ("PLANNER", "CODER", "FIXER", "REVIEWER"))]
    environ = Desk(scripted, "").environ(**dict(zip(roles, IDS.values(), strict=True)), OPENAI_API_KEY="wrong")
    cures = {finding.subject: finding.cure for finding in await diagnose_models(environ)}
    assert "OPENAI_API_KEY" in cures.pop(f"model {IDS['openai']}")
    assert cures == {f"model {name}": "" for back_end, name in IDS.items() if back_end != "openai"}


async def test_a_bedrock_api_key_is_used_in_place_of_access_keys(scripted):
    scripted.script("system", say("Hi"))
    desk = Desk(scripted, IDS["bedrock"])
    assert (await desk.ask(AWS_BEARER_TOKEN_BEDROCK="the-key", AWS_ACCESS_KEY_ID="wrong")).text == "Hi"


async def test_a_local_reply_is_held_to_the_operators_limit(scripted):
    scripted.script("system", max_tokens())
    reply = await Desk(scripted, IDS["local"]).ask(AUTODEV_LOCAL_MAX_TOKENS="50")
    assert (reply.stop, reply.usage.output_tokens) == (Stop.TRUNCATED, 50)


@pytest.mark.filterwarnings("ignore:The load_credentials_from_file")
async def test_a_service_accounts_key_is_traded_for_a_token(scripted, aiohttp_server, tmp_path):
    async def token(request):
        assert (await request.post())["assertion"]
        return web.json_response({"access_token": "the-key", "expires_in": 3600})

    app = web.Application()
    app.router.add_post("/token", token)
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "bot@example.com", "private_key": key.decode()}
    account["token_uri"] = str((await aiohttp_server(app)).make_url("/token"))
    (file := tmp_path / "account.json").write_text(json.dumps(account))
    desk = Desk(scripted, IDS["vertex"])
    assert "answers" in await desk.check(CLOUDSDK_AUTH_ACCESS_TOKEN="", GOOGLE_APPLICATION_CREDENTIALS=str(file))


@pytest.mark.filterwarnings("ignore:The load_credentials_from_file")
async def test_a_credentials_file_that_is_not_there(scripted, tmp_path):
    file = {"CLOUDSDK_AUTH_ACCESS_TOKEN": "", "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "absent.json")}
    with pytest.raises(ModelError, match=r"not found\. Check GOOGLE_APPLICATION_CREDENTIALS"):
        await Desk(scripted, IDS["vertex"]).ask(**file)


async def canned(aiohttp_server, back_end, *events, status=200):
    """A server with a habit that the scripted model lacks. Returns a desk, and the headers that it was sent."""
    heard = []

    async def answer(request):
        heard.append(request.headers)
        if status != 200:
            return web.json_response(events[0], status=status)
        return web.Response(
            text="".join(f"data: {json.dumps(e)}\n\n" for e in events), content_type="text/event-stream"
        )

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    elsewhere = ScriptedModel()
    elsewhere.url = str((await aiohttp_server(app)).make_url("")).rstrip("/")
    return Desk(elsewhere, IDS[back_end]), heard


def chunk(*calls, finish=None):
    return {"choices": [{"delta": {"tool_calls": list(calls)}, "finish_reason": finish}]}


def piece(arguments, name=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"n": 1}', "a", index=0), piece("", "b", index=1)],
        [piece('{"n": 1}', "a", index=0, id="same"), piece("{}", "b", index=1, id="same")],
        [piece('{"n": 1}', "a", index=0, id="x"), piece("{}", "b", index=0, id="y")],
        [piece('{"n"', "a", id="functions.a:0"), piece(": 1}"), piece("{}", "b", id="functions.b:1")],
        [piece('{"n"', "a", index=0, id="x"), piece("{}", "b", index=1, id="y"), piece(": 1}", "a", index=0, id="x")],
    ],
)
async def test_local_servers_number_their_calls_in_many_ways(aiohttp_server, pieces):
    desk, _ = await canned(aiohttp_server, "local", *map(chunk, pieces), chunk(finish="stop"))
    calls = (await desk.ask()).calls
    assert [(call.name, call.input) for call in calls] == [("a", {"n": 1}), ("b", {})]
    assert len({call.id for call in calls if call.id.isalnum()}) == 2


@pytest.mark.parametrize("arguments", ['{"n": ', "[1]", '{"n": "\\ud800"}', '{"n":' * 5000])
async def test_a_call_with_broken_arguments_is_not_run(aiohttp_server, arguments):
    desk, _ = await canned(aiohttp_server, "local", chunk(piece(arguments, "a"), finish="tool_calls"))
    reply = await desk.ask()
    assert (reply.stop, reply.calls) == (Stop.TRUNCATED, ())


async def test_a_local_server_is_not_sent_what_is_meant_for_openai(aiohttp_server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    desk, heard = await canned(aiohttp_server, "local", chunk(finish="stop"))
    await desk.ask(AUTODEV_LOCAL_API_KEY="", OPENAI_API_KEY="private")
    assert "private" not in str(dict(heard[0]))


async def test_a_stream_of_the_wrong_shape_is_a_fault_with_a_cost(aiohttp_server):
    desk, _ = await canned(aiohttp_server, "local", {"choices": [5]})
    with pytest.raises(ModelUnavailable, match="broke off"):
        await desk.ask()
    assert 0 < desk.meter.charges[0] < desk.meter.reserved[0]


async def test_a_rate_limit_that_opens_a_stream_costs_nothing(aiohttp_server):
    failed = {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded", "message": "Wait."}}}
    desk, _ = await canned(aiohttp_server, "openai", {"type": "response.created", "response": {}}, failed)
    with pytest.raises(ModelUnavailable, match="Wait"):
        await desk.ask()
    assert desk.meter.charges == [0, 0, 0]


QUOTA = {"code": "insufficient_quota", "message": "You exceeded your current quota."}
DENIED = {"message": "User: arn:aws:iam::123456789012:user/bot may not.\n\nx-amz-security-token: abc"}


@pytest.mark.parametrize(
    ("back_end", "status", "body", "cause"),
    [
        ("openai", 200, {"type": "error", "code": "context_length_exceeded", "message": "Too much."}, "Too much"),
        ("local", 500, {"error": {"message": "image input is not supported"}}, "image input"),
        ("bedrock", 403, DENIED, r"\(User: \[ARN\] may not\.\)"),
    ],
)
async def test_faults_that_would_come_again_are_not_retried(aiohttp_server, back_end, status, body, cause):
    desk, _ = await canned(aiohttp_server, back_end, body, status=status)
    with pytest.raises(ModelError, match=cause):
        await desk.ask()
    assert desk.meter.charges == [0]


def refusal(message="No.", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("back_end", "status", "body"),
    [
        ("anthropic", 429, refusal(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"})),
        ("anthropic", 400, refusal("Your credit balance is too low to access the Anthropic API.")),
        ("anthropic", 400, refusal("You have reached your specified workspace API usage limits.")),
        ("anthropic", 402, refusal(type="billing_error")),
        ("openai", 429, refusal(code="credit_balance_exhausted")),
        ("openai", 429, refusal(code="api_key_spend_limit_exceeded")),
        ("openai", 429, refusal(code="organization_usage_limit_exceeded")),
        ("openai", 429, refusal(code="something_new", type="insufficient_quota")),
        ("openai", 200, {"type": "error", **QUOTA}),
        ("openai", 200, {"type": "error", "error": QUOTA}),
        ("local", 402, refusal()),
    ],
)
async def test_a_spent_account_is_not_taken_for_an_outage(aiohttp_server, back_end, status, body):
    desk, _ = await canned(aiohttp_server, back_end, body, status=status)
    with pytest.raises(AccountSpent) as spent:
        await desk.ask()
    assert (desk.meter.charges, spent.value.model_id) == ([0], IDS[back_end])


async def test_a_key_that_is_not_scoped_names_its_workspace(scripted):
    scripted.workspace, desk = "wrkspc_1", Desk(scripted, IDS["anthropic"])
    desk.script(say("Hi"))
    for attempt in (desk.ask, desk.check):
        with pytest.raises(ModelError, match="Set ANTHROPIC_WORKSPACE_ID"):
            await attempt()
        assert await attempt(ANTHROPIC_WORKSPACE_ID="wrkspc_1")


async def test_openai_is_told_who_pays(aiohttp_server):
    desk, heard = await canned(aiohttp_server, "openai", refusal(), status=400)
    with pytest.raises(ModelError):
        await desk.ask(OPENAI_ORG_ID="org-1", OPENAI_PROJECT_ID="proj_1")
    assert (heard[0]["openai-organization"], heard[0]["openai-project"]) == ("org-1", "proj_1")


@pytest.mark.parametrize(("model_id", "limit"), [("claude-haiku-4-5", 64_000), ("openai:gpt-4o", 16_384)])
async def test_a_models_own_limit_on_replies_is_learnt_once(scripted, model_id, limit):
    scripted.script("system", say("Hi"), repeat=True)
    async with Desk(scripted, model_id).open() as model:
        for _ in range(2):
            await model.respond(ModelRequest(model_id, Conversation("system", (HELLO,)), 100_000))
    assert [request.body["max_tokens"] for request in scripted.requests] == [100_000, limit, limit]


@pytest.mark.parametrize(
    "words",
    [
        "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
        "This model's maximum context length is 32768 tokens. (4000 in the messages, 32000 in the completion)",
        "'max_tokens' or 'max_completion_tokens' is too large: 32000. This model's maximum context length is 32768",
    ],
)
async def test_a_prompt_that_fits_is_not_given_up_for_the_replys_sake(scripted, words):
    scripted.script("system", http_error(400, words, times=2), say("Hi"))
    assert (await Desk(scripted, IDS["anthropic"]).ask(max_tokens=32_000)).text == "Hi"
    assert [request.body["max_tokens"] for request in scripted.requests] == [32_000, 16_000, 8_000]


def test_the_models_that_the_sdk_names_have_a_price():
    from anthropic.types import Model

    named = [name for name in get_args(get_args(Model)[0]) if "mythos" not in name]  # genai-prices lacks older ones.
    assert all(cost(name, MILLIONS, {}) for name in named)


@pytest.mark.parametrize(
    ("name", "served"),
    [
        ("anthropic.claude-v2:1", False),
        ("anthropic.claude-3-5-haiku-20241022-v1:0", False),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", False),
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", False),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1", False),
        ("eu.anthropic.claude-sonnet-4-6", False),
        ("us.anthropic.claude-opus-4-7", True),
        ("anthropic.claude-opus-4-10-v1:0", True),
        ("anthropic.claude-sonnet-5", True),
        ("global.anthropic.claude-haiku-5-5-v1:0", True),
    ],
)
def test_bedrock_models_before_claude_4_7_stop_the_start(name, served):
    prices = json.dumps({f"bedrock:{name}": {"input": 1, "output": 1}})
    with contextlib.nullcontext() if served else pytest.raises(SetupError, match=r"only for Claude 4\.7 and later"):
        open_model({"AUTODEV_QA_MODEL": f"bedrock:{name}", "AUTODEV_PRICES": prices})


@pytest.mark.parametrize(
    ("model_id", "billed"), [("claude-opus-5-5", 4_787), ("openai:gpt-4o-mini", 48_169), ("openai:gpt-5-nano", 3_779)]
)
def test_an_image_is_reserved_at_the_models_own_rate(model_id, billed):
    without, with_one = (Conversation("", (UserTurn("", (Image("image/png", b""),) * n),)) for n in (0, 1))
    assert billed <= input_tokens(with_one, model_id) - input_tokens(without, model_id) < 2 * billed


def test_reasoning_that_was_never_shown_is_counted_by_its_time():
    progress = Progress(reported=Usage(100), reasoning_since=time.monotonic() - 20)
    assert estimated_usage(progress, Conversation("", ()), "mine", 5_000) == Usage(100, 5_000)
