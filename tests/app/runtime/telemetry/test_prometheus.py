"""The shipped configuration, rules and panels, held to a real Prometheus."""

import asyncio
import contextlib
import json
import re
import shutil
import socket
import subprocess
import time

import aiohttp
import pytest
import yaml
from aiohttp import web

from autodev.app.core.metrics import Measures
from autodev.app.ops import alerts
from autodev.app.runtime.telemetry import catalogue
from autodev.app.testing.clock import keeping_time
from autodev.handlers.features import metrics as measures
from support import ROOT, telemetry
from support.programs import need

SHIPPED = ROOT / "deploy/prometheus"
RULES = yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((ROOT / "deploy/grafana/autodev.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", [])]
METRICS = [*catalogue.OF_A_NODE, *catalogue.OF_THE_DATABASE, *measures.router.supplied(Measures)[0].metrics]
TOKEN = "a-token-for-prometheus"


def test_the_rules_have_the_overviews_limits():
    limits = {re.search(r"autodev_[^)]+", rule["expr"])[0]: rule["expr"].split(") ")[-1] for rule in RULES[:5]}
    conditions = [each for each in vars(alerts).values() if isinstance(each, alerts.Condition)]
    due = f'{catalogue.QUEUE.name}{{status="due"}}'
    assert limits == {due if each is alerts.QUEUE else each.gauge.name: f"> {each.limit:g}" for each in conditions}


@pytest.mark.needs_tools
def test_promtool_tests_every_rule():
    tests = yaml.safe_load((SHIPPED / "alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case["exp_alerts"]}
    assert fired == {rule["alert"] for rule in RULES}
    subprocess.run([need("promtool", "prometheus"), "test", "rules", SHIPPED / "alerts.test.yml"], check=True)


@contextlib.asynccontextmanager
async def prometheus(folder, url, **jobs):
    """With the shipped files. Each further job sees the same address as so many nodes."""
    config = yaml.safe_load((shutil.copytree(SHIPPED, folder) / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "3s", "evaluation_interval": "1s"}
    [job], targets = config["scrape_configs"], [url.removeprefix("http://")]
    job["static_configs"] = [{"targets": targets}]
    for name, count in jobs.items():
        nodes = [{"targets": targets, "labels": {"instance": f"node-{each}"}} for each in range(count)]
        config["scrape_configs"].append(job | {"job_name": name, "static_configs": nodes})
    (folder / "prometheus.yml").write_text(json.dumps(config))
    (folder / "autodev-token").write_text(f"{TOKEN}\n")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    process = await asyncio.create_subprocess_exec(need("prometheus"), *flags, cwd=folder)

    async def query(expression, *, until=False):
        """With `until`, wait for an answer that is not empty. One slow scrape empties them all until the next."""
        deadline = time.monotonic() + 150
        while process.returncode is None:
            assert time.monotonic() < deadline, f"no answer to {expression}"
            with contextlib.suppress(aiohttp.ClientError):
                async with aiohttp.request("POST", f"http://{address}/api/v1/query", data={"query": expression}) as got:
                    answer = await got.json()
                assert answer["status"] == "success", (expression, answer)
                if answer["data"]["result"] or not until:
                    return answer["data"]["result"]
            await asyncio.sleep(0.5)
        raise AssertionError("Prometheus has stopped")

    try:
        yield query
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def filled(expression, job):
    return re.sub(r"\$__(rate_interval|range)", "10m", expression).replace("$job", job)


@pytest.mark.needs_tools
@pytest.mark.timeout(400)
async def test_prometheus_scrapes_a_task_answers_every_panel_and_raises_an_alert(world, tmp_path):
    await world.restart(AUTODEV_METRICS_TOKEN=TOKEN)
    url = world.harness.server.url
    async with prometheus(tmp_path / "prometheus", url) as query, keeping_time(world.clock):
        await query("count(autodev_task_starts_total == 0) == 1", until=True)
        await world.handed_over()
        await query("count(increase(autodev_hand_over_seconds_count[10m]) > 0) == 1", until=True)

        for expression in QUERIES:
            await query(filled(expression, "autodev"), until=True)
        for name in set(re.findall(r"autodev_\w+", " ".join([*QUERIES, *(rule["expr"] for rule in RULES)]))):
            await query(name, until=True)

        assert await query('ALERTS{alertstate="firing", alertname!="AutoDevDown"}') == []
        for number in range(101):
            (world.harness.service.settings.data_dir / "checkouts" / f"{number}.run").mkdir(parents=True)
        [alert] = await query('ALERTS{alertstate="firing", job="autodev", alertname!="AutoDevDown"}', until=True)
        assert alert["metric"]["alertname"] == "AutoDevManyCheckouts"

    text = (await telemetry.scrape(url)).text
    subprocess.run([need("promtool", "prometheus"), "check", "metrics"], input=text, text=True, check=True)


@pytest.mark.needs_tools
@pytest.mark.timeout(400)
async def test_a_figure_of_the_database_is_the_same_however_many_nodes_report_it(world, tmp_path, aiohttp_raw_server):
    await world.handed_over()
    # A saved page, since a live one changes between scrapes. With no zeros, since their sum is also their maximum.
    page = re.sub(r"(?m)^(\w.*) \S+$", r"\1 1", (await telemetry.scrape(world.harness.server.url)).text)

    async def answer(request):
        return web.Response(text=page)

    server = await aiohttp_raw_server(answer)
    async with prometheus(tmp_path / "prometheus", f"http://127.0.0.1:{server.port}", twice=2) as query:
        await query("sum(up) == 3", until=True)
        for panel in (each for each in QUERIES if "_node_" not in each):
            expression = re.sub(r"increase(\([^\[]+)\[[^\]]+\]", r"\1", panel)
            answers = [await query(filled(expression, job), until=True) for job in ("autodev", "twice")]
            one, two = ({str(each["metric"]): each["value"][1] for each in answer} for answer in answers)
            assert one == two, expression
