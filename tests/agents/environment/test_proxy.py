import asyncio
import contextlib
import tempfile
from ipaddress import ip_address
from pathlib import Path

import pytest

from autodev.agents.environment import Network
from autodev.agents.environment.proxy import Proxy
from support.environments import serve, until

PUBLIC = ("8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808")
NOT_PUBLIC = (
    *("0.0.0.0", "127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.169.254", "100.64.0.1", "224.0.0.1"),
    *("255.255.255.255", "198.18.0.1", "192.0.0.170", "168.63.129.16", "::", "::1", "fe80::1", "fd00::1", "fec0::1"),
    *("ff0e::1", "::ffff:127.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:7f00:1::", "2001::1"),
)


@pytest.mark.parametrize("address", [*PUBLIC, *NOT_PUBLIC])
def test_by_default_only_public_addresses_are_admitted(address):
    assert Network().admits("a.test", 443, ip_address(address)) == (address in PUBLIC)


@pytest.mark.parametrize(
    ("allow", "host", "port", "address", "admitted"),
    [
        ([], "a.test", 25, "8.8.8.8", False),
        (["Mirror.test"], "mirror.test", 8081, "10.0.0.1", True),
        (["mirror.test"], "other.test", 443, "8.8.8.8", False),
        (["mirror.test"], "mirror.test", 80, "::ffff:169.254.0.1", False),
        (["mirror.test:443"], "mirror.test", 22, "10.0.0.1", False),
        (["*.a.test"], "b.a.test", 443, "10.0.0.1", True),
        (["*.a.test"], "bada.test", 443, "10.0.0.1", False),
        (["10.0.0.0/24"], "a.test", 443, "10.0.0.9", True),
        (["10.0.0.0/24"], "a.test", 443, "10.0.1.9", False),
        (["public", "mirror.test"], "other.test", 443, "8.8.8.8", True),
        (["public"], "public", 443, "10.0.0.1", False),
    ],
)
def test_an_allow_list_replaces_the_default(allow, host, port, address, admitted):
    assert Network(allow).admits(host, port, ip_address(address)) == admitted


def test_the_services_own_settings_are_taken_over():
    environ = {"HTTPS_PROXY": "proxy.test:3128", "no_proxy": "a.test, .b.test", "SSL_CERT_FILE": "/ca.pem"}
    network = Network.from_environment(environ)
    assert network.ca_bundle == Path("/ca.pem")
    assert network.upstream_for("aa.test").port == 3128
    assert not network.upstream_for("a.test") and not network.upstream_for("x.b.test")
    with pytest.raises(ValueError, match="host name"):
        Network(["https://a.test/"])


@pytest.fixture
async def server():
    async with serve({"/a?b": b"hello" * 100_000}) as server:
        yield server


async def ask(network, request, looked_up=None):
    """Send one request to a proxy for which every name is loopback, and return the whole answer."""

    async def resolve(host, port):
        (looked_up if looked_up is not None else []).append(host)
        return ["127.0.0.1"]

    with tempfile.TemporaryDirectory() as folder:
        async with Proxy(network, resolve).serving(Path(folder, "socket")):
            reader, writer = await asyncio.open_unix_connection(Path(folder, "socket"))
            with contextlib.closing(writer):
                writer.write(request.replace("\r\n", "\r\nHost: ignored.test\r\n", 1).encode())
                return (await reader.read()).decode()


async def test_a_host_is_looked_up_once(server):
    answers = [["127.0.0.1"]]

    async def resolve(host, port):
        return answers.pop()

    with tempfile.TemporaryDirectory() as folder:
        async with Proxy(Network(["a.test"]), resolve).serving(Path(folder, "socket")):
            for _ in range(2):
                reader, writer = await asyncio.open_unix_connection(Path(folder, "socket"))
                with contextlib.closing(writer):
                    writer.write(f"GET http://a.test:{server.port}/a?b HTTP/1.1\r\nHost: a.test\r\n\r\n".encode())
                    assert (await reader.read()).endswith(b"hello")


async def test_a_tunnel_goes_to_the_address_that_was_checked(server):
    looked_up = []
    request = f"CONNECT a.test:{server.port} HTTP/1.1\r\n\r\nGET /a?b HTTP/1.1\r\n\r\n"
    answer = await ask(Network(["a.test"]), request, looked_up)
    assert answer.startswith("HTTP/1.1 200 Connection") and answer.endswith("hello" * 100_000)
    assert looked_up == ["a.test"]


async def test_one_plain_request_is_passed_on(server):
    head = f"POST http://a.test:{server.port}/a?b HTTP/1.1\r\nProxy-Authorization: x\r\nContent-Length: 4\r\n\r\n"
    assert (await ask(Network(["a.test"]), f"{head}bodyGET http://b.test/ HTTP/1.1\r\n\r\n")).endswith("hello")
    expected = f"POST /a?b HTTP/1.1\r\nHost: a.test:{server.port}\r\nConnection: close\r\nContent-Length: 4\r\n\r\nbody"
    await until(lambda: "body" in server.requests[0])
    assert server.requests == [expected]


@pytest.mark.parametrize("allow", [[], ["b.test"], ["127.0.0.2"]])
@pytest.mark.parametrize("line", ["CONNECT a.test:{}", "GET http://127.0.0.1:{}/"])
async def test_what_is_not_admitted_is_never_connected_to(server, allow, line):
    looked_up = []
    answer = await ask(Network(allow), f"{line.format(server.port)} HTTP/1.1\r\n\r\n", looked_up)
    assert answer.startswith("HTTP/1.1 403")
    assert not server.requests
    assert bool(looked_up) == (allow == ["127.0.0.2"])


@pytest.mark.parametrize("line", ["nonsense", "GET /a", "GET ftp://a.test/", "CONNECT a.test:x", "CONNECT [:1"])
async def test_a_bad_request_is_answered(line):
    assert (await ask(Network(["b.test"]), f"{line} HTTP/1.1\r\n\r\n")).startswith("HTTP/1.1 400")


@pytest.mark.parametrize(("allow", "asked"), [("a.test", "a.test:443"), ("127.0.0.1", "127.0.0.1:443")])
async def test_an_upstream_proxy_gets_a_listed_name_or_the_checked_address(allow, asked):
    async with serve({asked: b"through"}) as upstream:
        network = Network([allow], upstream=f"http://me:p%40ss@127.0.0.1:{upstream.port}")
        assert (await ask(network, "CONNECT a.test:443 HTTP/1.1\r\n\r\n")).endswith("established\r\n\r\nthrough")
        assert (await ask(network, "CONNECT a.test:444 HTTP/1.1\r\n\r\n")).startswith("HTTP/1.1 502")
    assert "Proxy-Authorization: Basic bWU6cEBzcw==" in upstream.requests[0]


@pytest.mark.parametrize(
    "head",
    [
        "get {} HTTP/1.1\r\n",
        "GET {} HTTP/2.0\r\n",
        "GET {} HTTP/1.1\nA: b\r\n",
        "GET {} HTTP/1.1\r\nA: b\n\nGET / HTTP/1.1\r\n",
        "GET {} HTTP/1.1\r\nA: b\rC: d\r\n",
        "GET {} HTTP/1.1\r\nA: b\r\n folded\r\n",
        "GET {} HTTP/1.1\r\nA.b: c\r\n",
        "GET {} HTTP/1.1\r\nA: " + "b" * 2**16 + "\r\n",
        "POST {} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n",
        "POST {} HTTP/1.1\r\nContent-Length: -1\r\n",
        "POST {} HTTP/1.1\r\nContent-Length: 1, 1\r\n",
        "POST {} HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n",
    ],
    ids=range(12),
)
async def test_a_request_that_could_be_read_in_two_ways_is_not_passed_on(server, head):
    answer = await ask(Network(["a.test"]), head.format(f"http://a.test:{server.port}/") + "\r\n")
    assert answer.startswith("HTTP/1.1 400")
    assert not server.requests
