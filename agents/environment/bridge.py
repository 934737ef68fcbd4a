"""Inside the sandbox, join a loopback port to the proxy's socket, since package managers know only TCP proxies.

An image may hold any one of three interpreters. Each bridge prints a line and closes its output once it listens.
"""

import shlex

from autodev.agents.languages import every

FOLDER = "/run/network"
SOCKET = "proxy"
CA_BUNDLE = "ca.pem"
_PORT = 3128
URL = f"http://127.0.0.1:{_PORT}"

_PYTHON = f"""
import os, socket, threading
def copy(source, target):
    try:
        for chunk in iter(lambda: source.recv(65536), b""):
            target.sendall(chunk)
    finally:
        target.shutdown(socket.SHUT_WR)
threading.stack_size(2**18)
server = socket.socket()
server.bind(("127.0.0.1", {_PORT}))
server.listen(1024)
os.write(1, b"ready")
os.close(1)
while True:
    client, proxy = server.accept()[0], socket.socket(socket.AF_UNIX)
    proxy.connect("{FOLDER}/{SOCKET}")
    for pair in ((client, proxy), (proxy, client)):
        threading.Thread(target=copy, args=pair).start()
    del client, proxy, pair
"""
_NODE = f"""
const net = require("net"), fs = require("fs");
net.createServer(client => {{
  const proxy = net.connect("{FOLDER}/{SOCKET}");
  client.on("error", () => proxy.destroy()).pipe(proxy).on("error", () => client.destroy()).pipe(client);
}}).listen({_PORT}, "127.0.0.1", () => {{
  fs.writeSync(1, "ready");
  fs.closeSync(1);
  fs.openSync("/dev/null", "w");  // Or a socket would get that number, and node aborts on closing it.
}});
"""
_PERL = f"""
use IO::Socket; use IO::Select;
$SIG{{CHLD}} = "IGNORE";
my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:{_PORT}", Listen => 1024) or die;
print "ready"; close STDOUT;
while (1) {{
  my $client = $server->accept or next;
  next if fork // 1;
  my $proxy = IO::Socket::UNIX->new(Peer => "{FOLDER}/{SOCKET}") or exit;
  my $both = IO::Select->new($client, $proxy);
  while (1) {{
    for my $source ($both->can_read) {{
      sysread($source, my $chunk, 65536) or exit;
      print {{ $source == $client ? $proxy : $client }} $chunk;
    }}
  }}
}}
"""
BRIDGES = (("python3", "-I", "-c", _PYTHON), ("node", "-e", _NODE), ("perl", "-e", _PERL))

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_CA_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", *every(lambda each: each.setup.ca_variables))


def start(who: str = "Set-up") -> str:
    """Shell code that returns when a bridge listens. It starts at `/`, where no file of the repository has a say."""
    attempts = [f'[ "$(cd /; exec {shlex.join(bridge)} 2>/dev/null &)" ]' for bridge in BRIDGES]
    return " || ".join([*attempts, f"echo '{who} has no network: the sandbox needs python3, node or perl.'"])


def variables(with_ca_bundle: bool) -> dict[str, str]:
    names = (*_PROXY_VARIABLES, *every(lambda language: language.setup.proxy_variables))
    env = dict.fromkeys(names, URL) | {"no_proxy": "", "NO_PROXY": ""}
    return env | dict.fromkeys(_CA_VARIABLES if with_ca_bundle else (), f"{FOLDER}/{CA_BUNDLE}")
