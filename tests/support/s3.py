"""A real S3 server, SeaweedFS, on loopback."""

import asyncio
import contextlib
import json
import socket

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from support.programs import need

KEY, SECRET, BUCKET = "test-access-key", "test-secret-key", "backups"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.asynccontextmanager
async def s3_server(folder):
    """Yields the settings that lead to it."""
    weed = need("weed", "conda-forge's seaweedfs")
    folder.mkdir()
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = {"dir": ".", "s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0, "master.telemetry": "false"}
    options |= dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1") | ports
    options |= {"master.volumeSizeLimitMB": 64, "master.raftHashicorp": "true", "volume.max": 30}
    with (folder / "log").open("w") as log:
        flags = (f"-{name}={value}" for name, value in options.items())
        process = await asyncio.create_subprocess_exec(weed, "server", *flags, cwd=folder, stdout=log, stderr=log)
    try:
        url = f"http://127.0.0.1:{ports['s3.port']}"
        session = boto3.Session(KEY, SECRET, region_name="us-east-1")
        with contextlib.closing(
            session.client("s3", endpoint_url=url, config=Config(retries={"max_attempts": 0}))
        ) as s3:
            while not await asyncio.to_thread(_made_bucket, s3):
                assert process.returncode is None, (folder / "log").read_text()
                await asyncio.sleep(0.2)
        yield {
            "AUTODEV_S3_ENDPOINT": url,
            "AUTODEV_S3_REGION": "us-east-1",
            "AUTODEV_S3_ACCESS_KEY_ID": KEY,
            "AUTODEV_S3_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def _made_bucket(s3):
    with contextlib.suppress(BotoCoreError, ClientError):
        return s3.create_bucket(Bucket=BUCKET)
    return False
