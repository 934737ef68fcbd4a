"""PostgreSQL as others run it: behind TLS or a pooler, dropping connections, restarting."""

import asyncio
import contextlib
import datetime
import shutil
import socket
import subprocess

import psycopg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from procrastinate.exceptions import ConnectorException
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager
from structlog.testing import capture_logs

from autodev.app.core.errors import SetupError
from support.chores import DONE, chores, eventually, start_chore
from support.postgres import UNPRIVILEGED, free_port, program

pytestmark = pytest.mark.needs_tools


async def finish(_step):
    return DONE


async def works(worker, number):
    task = await start_chore(worker, number=number)
    await worker.dispatcher.drained()
    return (await worker.tasks.get(task.id)).state == "COMPLETED"


def certify(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=127.0.0.1")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    (folder / "server.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "server.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (folder / "server.key").chmod(0o600)
    if UNPRIVILEGED:
        shutil.chown(folder / "server.key", UNPRIVILEGED["user"])
    return folder / "server.crt"


async def test_every_connection_uses_tls_and_an_ordinary_role(node, postgres, postgres_url, tmp_path):
    root, stranger = certify(postgres.folder / "data"), certify(tmp_path)
    postgres.sql("ALTER SYSTEM SET ssl = on")
    postgres.sql("CREATE ROLE tenant LOGIN; GRANT ALL ON SCHEMA public TO tenant", postgres_url)
    postgres.stop("fast")
    postgres.start()
    url = postgres_url.replace("autodev@", "tenant:p%40ss@") + "?sslmode=verify-full&sslrootcert="
    assert await works(await node(chores(finish), AUTODEV_DATABASE_URL=f"{url}{root}"), 1)
    assert postgres.sql(
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'tenant'"
    ) == [(True,)]
    with pytest.raises(SetupError, match="certificate verify failed"):
        await node(AUTODEV_DATABASE_URL=f"{url}{stranger}")


async def test_a_wrong_database_is_explained_without_its_password(node, postgres, postgres_url):
    with postgres.database("TEMPLATE template0 ENCODING 'LATIN1'") as latin, postgres.database() as taken:
        postgres.sql("CREATE TABLE procrastinate_jobs ()", taken)
        cases = {
            f"postgres://autodev@127.0.0.1:{postgres.port}/absent": 'database "absent" does not exist',
            f"{postgres_url}?pgbouncer=true": "only options that libpq knows",
            postgres_url.replace("autodev@", "autodev:%zz@"): "percent-encoded",
            latin: "encoded in LATIN1",
            taken: "Give AutoDev its own",
        }
        for url, cause in cases.items():
            with pytest.raises(SetupError, match=cause) as refusal:
                await node(AUTODEV_DATABASE_URL=url.replace("autodev@", "autodev:hunter2@"))
            assert "hunter2" not in str(refusal.value)
            assert "%zz" not in str(refusal.value)


async def test_a_step_goes_on_through_dropped_connections_and_a_restart(node, postgres):
    began, go_on, runs = asyncio.Event(), asyncio.Event(), []

    async def step(step):
        runs.append(step.task.subject.number)
        began.set()
        await go_on.wait()
        await step.storage.put("turn", 1)
        return DONE

    worker = await node(chores(step))
    await start_chore(worker)
    await began.wait()
    postgres.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'autodev'")
    assert await worker.unready() == []
    await asyncio.to_thread(postgres.stop)
    go_on.set()
    assert await worker.unready() == ["The database does not answer."]
    await asyncio.to_thread(postgres.start)
    assert await works(worker, 2)
    assert runs == [1, 2]


async def test_a_job_whose_hand_out_was_cut_off_runs_and_disturbs_no_other(node, monkeypatch):
    runs, second, fetch = [], asyncio.Event(), JobManager.fetch_job

    async def step(step):
        runs.append(step.task.subject.number)
        second.set() if runs[-1] == 2 else await second.wait()
        return DONE

    async def lose_one_answer(manager, queues, worker_id):
        if (job := await fetch(manager, queues, worker_id)) and job.queue == "step":
            monkeypatch.undo()
            raise ConnectorException from psycopg.OperationalError("server closed the connection")
        return job

    worker = await node(chores(step), AUTODEV_LEASE_SECONDS="6")
    await start_chore(worker)
    await eventually(lambda: runs)
    monkeypatch.setattr(JobManager, "fetch_job", lose_one_answer)
    assert await works(worker, 2)
    assert (runs, JobManager.fetch_job) == ([1, 2], fetch)


@pytest.mark.parametrize("frozen", ["between statements", "while an answer is on its way"])
async def test_a_node_that_freezes_in_mid_write_is_cut_off(node, postgres_url, frozen):
    other = await node(work=False)
    with contextlib.closing(psycopg.connect(postgres_url, application_name="autodev")) as connection:
        connection.execute("INSERT INTO records VALUES ('test', 'written', 'false')")
        if frozen != "between statements":
            connection.pgconn.send_query(b"SELECT repeat('x', 1000) FROM generate_series(1, 100000)")
        await other.storage("test").put("written", True)
    assert await other.storage("test").get("written")


async def test_a_later_procrastinate_gets_its_migrations_once(node, postgres, postgres_url, tmp_path, monkeypatch):
    await node(work=False)
    shutil.copytree(SchemaManager.get_migrations_path(), later := tmp_path / "migrations")
    (later / "99.00.00_01_pre_more.sql").write_text("CREATE TABLE procrastinate_more AS SELECT '100%' AS text;")
    monkeypatch.setattr(SchemaManager, "get_migrations_path", lambda: str(later))
    await asyncio.gather(node(work=False), node(work=False))
    assert postgres.sql("SELECT * FROM procrastinate_more", postgres_url) == [("100%",)]


@contextlib.asynccontextmanager
async def pooler(postgres, mode):
    port = free_port()
    (postgres.folder / "pooler.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=autodev\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}\n"
    )

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program("pgbouncer"), "-q", "pooler.ini"], cwd=postgres.folder, **UNPRIVILEGED) as process:
        try:
            await eventually(is_up)
            yield port
        finally:
            process.kill()


async def test_a_pooler_that_drops_notifications_is_named_and_work_goes_on(node, postgres, postgres_url):
    async with pooler(postgres, "transaction") as port:
        url = postgres_url.replace(f":{postgres.port}/", f":{port}/")
        with capture_logs() as logs:
            web, worker = [await node(chores(finish), work=work, AUTODEV_DATABASE_URL=url) for work in (False, True)]
            [warning] = await eventually(lambda: [line for line in logs if "notifications" in line["event"]])
        assert any("no worker is running" in line["event"] for line in logs)
        assert "pooler in transaction mode" in warning["cause"]
        task = await start_chore(web)

        async def completed():
            return (await web.tasks.get(task.id)).state == "COMPLETED"

        await eventually(completed)
        await worker.stop()


async def test_notifications_get_through_a_pooler_in_session_mode(node, postgres, postgres_url):
    async with pooler(postgres, "session") as port:
        url = postgres_url.replace(f":{postgres.port}/", f":{port}/")
        web, heard = await node(chores(finish), work=False, AUTODEV_DATABASE_URL=url), asyncio.Queue()
        listening = asyncio.create_task(web.database.backend.listen(lambda: heard.put_nowait(True)))
        await heard.get()
        await start_chore(web)
        await heard.get()
        assert listening.cancel()
