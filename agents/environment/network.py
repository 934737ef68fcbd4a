"""Where set-up may connect to. No I/O."""

import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

Address = IPv4Address | IPv6Address

PUBLIC = "public"
_WEB_PORTS = (80, 443)
_CA_BUNDLE = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
_UPSTREAM = ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
_NO_PROXY = ("no_proxy", "NO_PROXY")
_HOST = re.compile(r"(\*\.)?[a-z0-9_][a-z0-9_.-]*(:\d{1,5})?")
_NAT64 = IPv6Network("64:ff9b::/96")
_UNICAST = IPv6Network("2000::/3")
# What `is_global` passes in some Python releases: protocol assignments, tunnels, documentation, Azure's host agent.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20"))
)


def is_public(address: Address) -> bool:
    address = _unwrapped(address)
    if address.version == 6 and address not in _UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _SPECIAL)


@dataclass(frozen=True)
class Network:
    """The operator's rules for set-up's connections.

    `allow` holds names (`host`, `*.domain`, either with `:port`), addresses, CIDR blocks, or the word `public`.
    Where set-up has credentials, `registries` holds their hosts and ports, and only those and `allow` are admitted.
    """

    allow: Sequence[str] = ()
    upstream: str | None = field(default=None, repr=False)
    no_proxy: Sequence[str] = ()
    ca_bundle: Path | None = None
    registries: frozenset[tuple[str, int]] | None = None

    def __post_init__(self) -> None:
        for entry in self.allow:
            if not _block(entry) and not _HOST.fullmatch(entry.lower()):
                raise ValueError(f"{entry!r} cannot be allowed: give a host name, an address or a CIDR block.")

    VARIABLES = (*_CA_BUNDLE, *_UPSTREAM, *_NO_PROXY)  # All that `from_environment` reads.

    @classmethod
    def from_environment(cls, environ: Mapping[str, str], allow: Sequence[str] = ()) -> "Network":
        """Rules with the proxy and the certificates that the service itself uses."""

        def first(names: Sequence[str]) -> str:
            return next(filter(None, map(environ.get, names)), "")

        bundle = first(_CA_BUNDLE) or ssl.get_default_verify_paths().cafile
        no_proxy = first(_NO_PROXY).replace(",", " ").lower().split()
        return cls(tuple(allow), first(_UPSTREAM) or None, tuple(no_proxy), Path(bundle) if bundle else None)

    def variables(self) -> dict[str, str]:
        """The proxy and the certificates, for a program that the service runs outside the sandbox."""
        given = {_UPSTREAM: self.upstream, _NO_PROXY: ",".join(self.no_proxy), _CA_BUNDLE: self.ca_bundle}
        return {name: str(value) for names, value in given.items() if value for name in names}

    def names(self, host: str, port: int) -> bool:
        """Whether the operator vouches for this host by name."""
        return (host, port) in (self.registries or ()) or any(
            asked.endswith(entry[1:]) if entry.startswith("*.") else asked == entry
            for entry in map(str.lower, self.allow)
            for asked in (host, f"{host}:{port}")
            if entry != PUBLIC
        )

    def may_look_up(self, host: str, port: int) -> bool:
        """Whether a name could lead to a connection. No other is looked up, since that tells it to a name server."""
        # Any name might lie in an allowed block, but a name can also carry a credential to a stranger's name server.
        in_a_block = any(map(_block, self.allow)) and (self.registries is None or bool(_block(host)))
        return self.names(host, port) or self._admits_public(port) or in_a_block

    def admits(self, host: str, port: int, address: Address) -> bool:
        address = _unwrapped(address)
        if any(address in block for block in map(_block, self.allow) if block):
            return True
        if self.names(host, port):
            return not address.is_link_local  # Where clouds serve a machine's credentials.
        return self._admits_public(port) and is_public(address)

    def upstream_for(self, host: str) -> SplitResult | None:
        if not self.upstream or any(e == "*" or f".{host}".endswith(f".{e.lstrip('*.')}") for e in self.no_proxy):
            return None
        return urlsplit(self.upstream if "://" in self.upstream else f"http://{self.upstream}")

    def _admits_public(self, port: int) -> bool:
        by_default = not self.allow and self.registries is None
        return (by_default or PUBLIC in map(str.lower, self.allow)) and port in _WEB_PORTS


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _block(entry: str) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(entry, strict=False)
    except ValueError:
        return None
