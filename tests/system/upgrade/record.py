"""Make release.json by running the first release, with a task stopped in each state, pause and kind.

    mkdir OLD && git archive 6473c3d | tar -x -C OLD
    python tests/system/upgrade/record.py OLD

Every import of `autodev` and `support` here is the release's.
"""

import asyncio
import base64
import json
import sqlite3
import sys
import tempfile
import zipfile
from pathlib import Path

# They are made again from the rest.
DERIVED = ("words", "sqlite_sequence", "alembic_version")


class Recording:
    def __init__(self, harness):
        from support.world import World

        self.harness, self.model, self.world = harness, harness.model, World(harness)
        self.gates = []

    def labelled(self, name, repo=None, **options):
        return self.world.labelled(repo or self.world.repository(name, **options), title=f"case {name}")

    async def stopped(self, name, state, repo=None, **options):
        await self.world.wait(240)  # Writes to GitHub are paced.
        await self.world.until(issue := self.labelled(name, repo, **options), state)
        await self.world.wait(60)
        return issue

    def pull_of_a_person(self, name, greeting="hello\n", **options):
        repo = self.world.repository(name, **options)
        repo.push("topic", {"greeting.txt": greeting})
        return repo.open_pull("topic", f"case {name}")

    def hold(self, role, about, *turns):
        """The agent takes these turns, and is still in the next when the service stops."""
        from autodev.app.testing.model import Gate

        self.gates.append(gate := Gate())
        self.model.script(f"You are AutoDev's {role}", *turns, gate, about=about)

    async def ended_tasks(self):
        from support.world import CODER, done

        world = self.world
        (await self.stopped("merged", "WAITING_HUMAN_REVIEW")).repo.pulls[0].merge()
        (await self.stopped("closed", "WAITING_HUMAN_REVIEW")).repo.pulls[0].close()
        for _ in range(2):
            self.model.script(CODER, done(notes="It looks right."), about="case failed")
        await world.command(await self.stopped("failed", "FAILED"), "/autodev retry")
        await world.wait(60)
        await world.restart(AUTODEV_JOB_ATTEMPTS="1")
        fault = world.github.fail("GET", "/dead/.*permission", 500, times=100)
        self.labelled("dead")
        await world.settle()
        world.github.before.remove(fault)
        await world.restart(AUTODEV_JOB_ATTEMPTS="12")

    async def paused_tasks(self):
        import replies

        from support.world import FIXER, PLANNER, done, plan

        world = self.world
        self.model.script(PLANNER, plan(question="Which greeting?"), about="case question")
        await self.stopped("question", "PAUSED")
        await self.stopped("plan", "PAUSED", config="approval: plan\n")
        await self.stopped("diff", "PAUSED", config="approval: diff\n")
        issue = await self.stopped("budget", "PAUSED", config="approval: plan\n")
        await world.command(issue, "/autodev budget 0.02")
        await world.command(issue, "/autodev approve")
        config = "setup: cp requirements.txt installed.txt\nrisk_profile: bold\n"
        files = {"requirements.txt": "helo\n", ".gitignore": "installed.txt\n"}
        await self.stopped("dependencies", "PAUSED", config=config, files=files)
        files = {"test_it.py": replies.TEST, ".github/autodev.yml": "setup: []\ntest_command: python3 -m unittest\n"}
        await self.stopped("weakened", "PAUSED", files=files)
        self.model.script(FIXER, done(notes="It is meant to shout."), about="case failure")
        await self.stopped("failure", "PAUSED")
        await world.command(world.repository("split").open_issue("case split", "Do two things."), "/autodev split")
        for name in ("ci", "testing"):
            (repo := world.repository(name)).workflows[0].hold()
            await self.stopped(name, "WAITING_TESTS", repo)
        world.github.find_repository("acme/ci").workflow_runs[0].cancel()
        await self.stopped("queue", "PAUSED", (await self.stopped("handed", "WAITING_HUMAN_REVIEW")).repo)

    async def waiting_tasks(self):
        world = self.world
        [pull] = (await self.stopped("held", "WAITING_HUMAN_REVIEW")).repo.pulls
        pull.approve()
        pull.repo.add_check(pull.head, "other", "failure", summary="It broke.\nerror: no")
        await world.wait(3600)
        (pull := self.pull_of_a_person("revert")).merge()
        await world.command(pull, "/autodev revert")
        await self.stopped("revising", "WAITING_HUMAN_REVIEW")

    async def running_tasks(self):
        from support.api import Api, zipped
        from support.world import FILES, write

        world, api = self.world, Api(self.harness)
        repair = self.pull_of_a_person("repair", "hello!\n")
        await world.settle()
        self.hold("coder", "case revising", write("hello there\n"))
        self.hold("fixer", "case repair", write("hello\n"))
        self.hold("planner", "case planning")
        self.hold("coder", "case coding", write("hello\n"))
        self.hold("fixer", "case fixing", write("hello\n"))
        self.hold("reviewer", "case reviewing")
        self.hold("coder", "case cifix", write("hello\n"))
        self.hold("coder", "case upload", write("hello\n"))
        self.hold("reviewer", "case review")
        for role in ("researcher", "challenger", "triage", "issue writer", "answerer", "director"):
            self.hold(role, "")
        await world.restart(AUTODEV_CONCURRENCY=str(len(self.gates)))
        world.github.find_repository("acme/revising").pulls[0].request_changes("Say who is greeted.")
        repair.comment("/autodev fix")
        coding, *_ = (self.labelled(name) for name in ("coding", "planning", "fixing", "reviewing"))
        world.repository("cifix")
        await api.post("/api/cifix/jobs", repository="acme/cifix", task="case cifix", pull_request=True)
        await api.upload(zipped(FILES), "case upload")
        pull = self.pull_of_a_person("roles", config="triage: true\n")
        for command in ("challenge", "research How?", "issue It is misspelt", "ask What does it say?"):
            pull.comment(f"/autodev {command}")
        self.pull_of_a_person("review").comment("/autodev review")
        pull.repo.open_issue("case triage", "It says helo.", by="stranger")
        world.repository("goal").open_issue("case goal", "Greet well.").label("auto-dev:goal")
        async with asyncio.timeout(200):
            while not all(gate.reached.is_set() for gate in self.gates):
                world.clock.advance(5)
                await asyncio.sleep(0.2)
        # Every slot is taken, so this task gets no step and these messages stay unread.
        self.pull_of_a_person("qa", config="app_command: 'true'\nlocal_tests: false\n").comment("/autodev qa")
        coding.comment("/autodev fix Say who is greeted.")
        world.github.find_repository("acme/diff").issues[0].comment("/autodev approve")
        await world.heard()

    async def queued_events(self):
        """With no dispatcher, webhooks are stored and their jobs wait."""
        [dispatcher] = (task for task in asyncio.all_tasks() if task.get_coro().__qualname__ == "Dispatcher.serve")
        dispatcher.cancel()
        await asyncio.wait([dispatcher])
        find = self.world.github.find_repository
        self.labelled("labelled")
        find("acme/plan").issues[0].comment("/autodev approve")
        find("acme/question").issues[0].comment("The English one.")
        find("acme/handed").pulls[0].request_changes("Say who is greeted.")
        find("acme/testing").workflows[0].release()
        find("acme/revert").pulls[-1].merge()
        await self.world.github.idle()


def rows_of(file):
    """Without the deliveries and the conversations that are done with, which are most of the bulk."""
    db = sqlite3.connect(file)
    db.execute("DELETE FROM jobs WHERE status = 'done'")
    db.execute("DELETE FROM deliveries WHERE id NOT IN (SELECT delivery_id FROM jobs WHERE delivery_id IS NOT NULL)")
    db.execute(
        "DELETE FROM transcripts WHERE (owner, name) IN (SELECT task_id, details ->> 'conversation' FROM events) "
        "AND name IS NOT (SELECT data ->> '$.cursor.name' FROM tasks WHERE id = owner)"
    )
    for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        kinds = {name: kind for _, name, kind, *_ in db.execute(f"PRAGMA table_info({table})")}
        for row in db.execute(f"SELECT * FROM {table}") if table not in DERIVED else ():
            yield [table, {name: cell(kind, value) for (name, kind), value in zip(kinds.items(), row, strict=True)}]


def cell(kind, value):
    if isinstance(value, bytes):
        return {"text": value.decode()} if value.isascii() else {"base64": base64.b64encode(value).decode()}
    return json.loads(value) if kind == "JSON" and isinstance(value, str) else value


async def record(folder):
    import replies
    import snapshot

    from autodev.app.housekeeping import backups, stores
    from autodev.app.testing.harness import open_harness
    from autodev.handlers.bot import router

    async with open_harness(folder, {"autodev": router}) as harness:
        recording, github = Recording(harness), harness.github
        replies.script(harness.model)
        await harness.start(**replies.SETTINGS)
        await recording.ended_tasks()
        await recording.paused_tasks()
        await recording.waiting_tasks()
        await recording.running_tasks()
        await recording.queued_events()
        service, now = harness.service, harness.clock.now()
        archive, manifest = await backups.back_up(service.settings, stores.Folder(folder / "backups"), now)
        names = {"handlers": service.plugins._by_event, "schedules": sorted(service.plugins.schedules)}
        lines = [
            [
                "release",
                {"now": now, "manifest": manifest.model_dump(), "kinds": sorted(service.plugins.kinds), **names},
            ],
            ["github", snapshot.save(github)],
            *rows_of(zipfile.ZipFile(archive).extract("autodev.db", folder)),
        ]
        text = ",\n".join(json.dumps(line, separators=(",", ":")) for line in lines)
        return f"[\n{text}\n]\n".replace(github.url, "http://github.invalid").replace(str(folder), "")


if __name__ == "__main__":
    release = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "autodev").symlink_to(release)
        sys.path[1:1] = [scratch, str(release / "tests")]
        Path(__file__).with_name("release.json").write_text(asyncio.run(record(Path(scratch))))
