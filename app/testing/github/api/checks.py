"""Endpoints for check runs, check suites and commit statuses."""

from autodev.app.testing.github.api.call import Call, Fields, Reply, Routes
from autodev.app.testing.github.checks import WORST_FIRST, CheckRun, CheckSuite
from autodev.app.testing.github.ci import Status
from autodev.app.testing.github.refusals import Json, Refusal, invalid, limit_length

routes = Routes()
LONGEST_OUTPUT = 65_535
MOST_REPEATS = 1000
BUTTON_LIMITS = {"label": 20, "description": 40, "identifier": 20}
CONCLUSIONS = [conclusion for conclusion in WORST_FIRST if conclusion != "stale"]  # Only GitHub sets that one.


def _known_commit(call: Call, sha: str) -> str:
    if sha not in call.repo.objects.commits:
        raise Refusal(422, f"No commit found for SHA: {sha}")
    return sha


def _limit_bytes(fields: Fields, name: str, most: int) -> None:
    if len((fields.get(name, str) or "").encode(errors="replace")) > most:
        raise invalid("CheckRun", f"{name} exceeds a maximum bytesize of {most}", field=name)


def _check_annotation(annotation: Fields) -> None:
    annotation.need("path", str)
    annotation.need("message", str)
    annotation.need("annotation_level", str, ("notice", "warning", "failure"))
    start, end = annotation.need("start_line", int), annotation.need("end_line", int)
    if end < start or (end != start and annotation.values.keys() & {"start_column", "end_column"}):
        raise invalid("CheckRun", field="annotations")
    limit_length("CheckRun", "title", annotation.get("title", str), 255)
    _limit_bytes(annotation, "message", 64 * 1024)
    _limit_bytes(annotation, "raw_details", 64 * 1024)


def _check_body(body: Fields) -> None:
    status = body.get("status", str, ("queued", "in_progress", "completed"))
    if status == "completed" or "completed_at" in body.values:
        body.need("conclusion", str)
    body.get("conclusion", str, CONCLUSIONS)
    for name in ("external_id", "details_url"):
        body.get(name, str)
    for button in body.each("actions", most=3):
        for name, most in BUTTON_LIMITS.items():
            limit_length("CheckRun", name, button.need(name, str), most)
    if "output" in body.values:
        output = Fields(body.values["output"])
        output.need("title", str)
        output.need("summary", str)
        _limit_bytes(output, "summary", LONGEST_OUTPUT)
        limit_length("CheckRun", "text", output.get("text", str), LONGEST_OUTPUT)
        for annotation in output.each("annotations", most=50):
            _check_annotation(annotation)


def _describe(run: CheckRun, values: Json) -> None:
    for name in values.keys() & {"name", "external_id", "details_url", "actions"}:
        setattr(run, name, values[name])
    if output := values.get("output"):
        run.title, run.summary, run.text = output["title"], output["summary"], output.get("text", run.text)
        run.annotations += output.get("annotations", [])


def _advance(run: CheckRun, values: Json) -> None:
    if "conclusion" in values:
        run.finish(values["conclusion"])
    elif "status" in values:
        run.start(values["status"])


@routes.on("POST", "/check-runs", "checks")
def create_check_run(call: Call) -> Reply:
    name, sha = call.body.need("name", str), _known_commit(call, call.body.need("head_sha", str))
    _check_body(call.body)
    run = call.repo.suite_of(call.github.slug, sha).add(name)
    for surplus in [other for other in run.suite.runs if other.name == name][:-MOST_REPEATS]:
        run.suite.runs.remove(surplus)
    _describe(run, call.body.values)
    run.announce()
    _advance(run, call.body.values)
    return Reply(201, run.json())


@routes.on("PATCH", "/check-runs/{id}", "checks")
def update_check_run(call: Call) -> Json:
    run = call.by_id(call.repo.check_runs)
    if run.app != call.github.slug:
        raise Refusal(403, "Invalid app_id - check run can only be modified by the GitHub App that created it.")
    _check_body(call.body)
    _describe(run, call.body.values)
    _advance(run, call.body.values)
    return run.json()


@routes.on("GET", "/check-runs/{id}", "checks")
def get_check_run(call: Call) -> Json:
    return call.by_id(call.repo.check_runs).json()


@routes.on("GET", "/check-runs/{id}/annotations", "checks")
def list_annotations(call: Call) -> Reply:
    absent = dict.fromkeys(("start_column", "end_column", "title", "raw_details"))
    return call.page(call.by_id(call.repo.check_runs).annotations, lambda annotation: absent | annotation)


def _suites(call: Call) -> list[CheckSuite]:
    sha = call.repo.resolve(call.params["ref"]).sha
    suites = [suite for suite in call.repo.suites if suite.head_sha == sha]
    return [suite for suite in suites if call.wants(app_id=call.github.app_json(suite.app)["id"])]


@routes.on("GET", "/commits/{ref+}/check-runs", "checks")
def list_check_runs(call: Call) -> Reply:
    everything = call.query.get("filter") == "all"
    runs = [run for suite in _suites(call) for run in (suite.runs if everything else suite.latest)]
    runs = [run for run in runs if call.wants(check_name=run.name, status=run.status)]
    return call.page(sorted(runs, key=lambda run: -run.id), CheckRun.json, "check_runs")


@routes.on("GET", "/commits/{ref+}/check-suites", "checks")
def list_check_suites(call: Call) -> Reply:
    name = call.query.get("check_name")
    suites = [suite for suite in _suites(call) if not name or any(run.name == name for run in suite.runs)]
    return call.page(suites, CheckSuite.json, "check_suites")


@routes.on("POST", "/statuses/{sha}", "statuses")
def create_status(call: Call) -> Reply:
    body, sha = call.body, _known_commit(call, call.params["sha"])
    state = body.need("state", str, ("error", "failure", "pending", "success"))
    context, description = body.get("context", str) or "default", body.get("description", str, nullable=True)
    target_url = body.get("target_url", str, nullable=True)
    limit_length("Status", "description", description, 140)
    if any(ord(character) > 0xFFFF for character in description or ""):
        raise invalid("Status", "description doesn't accept 4-byte Unicode", field="description")
    if target_url and not target_url.startswith(("http://", "https://")):
        raise invalid("Status", "target_url must use http(s) scheme", field="target_url")
    repeats = sum(other.sha == sha and other.context.lower() == context.lower() for other in call.repo.statuses)
    if repeats >= MOST_REPEATS:
        raise invalid("Status", "This SHA and context has reached the maximum number of statuses.")
    status = call.repo.add_status(sha, context, state, description, target_url=target_url, by=call.bot)
    return Reply(201, status.json() | {"creator": call.github.user_json(call.bot)})


@routes.on("GET", "/commits/{ref+}/status", "statuses")
def get_combined_status(call: Call) -> Reply:
    sha = call.repo.resolve(call.params["ref"]).sha
    latest = list({status.context.lower(): status for status in call.repo.statuses if status.sha == sha}.values())
    states = {status.state for status in latest}
    state = "failure" if states & {"error", "failure"} else "success" if states == {"success"} else "pending"
    return call.page(latest, Status.json, "statuses", state=state, sha=sha)
