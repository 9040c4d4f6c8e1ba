"""Which names a rule covers and which addresses are private. Nothing here touches the network."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self

type Address = IPv4Address | IPv6Address

# Not `is_global`: that also excludes the documentation ranges, which some networks give to caches.
_PRIVATE = tuple(
    ip_network(network)
    for network in (
        "0.0.0.0/8",  # unspecified
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's host agent, which is link-local in all but number
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",  # protocol assignments
        "192.168.0.0/16",
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "64:ff9b:1::/48",  # a site's own NAT64
        "fc00::/7",  # unique-local
        "fe80::/9",  # link-local and site-local
        "ff00::/8",
    )
)
# These end in an IPv4 address. The first also holds `::` and `::1`, which end in 0.0.0.0/8.
_ENDING_IN_IPV4 = tuple(
    ip_network(network) for network in ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")
)
_AUTHORITY = re.compile(
    r"(?:(?P<name>[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*)\.?|\[(?P<ipv6>[0-9a-f:.]+)\])"
    r"(?::(?P<port>[0-9]{1,5}))?"
)
_AUTHORITY_LENGTH_MAX = 260


def is_private(address: Address) -> bool:
    return any(each in network for each in (address, *_embedded(address)) for network in _PRIVATE)


def _embedded(address: Address) -> tuple[IPv4Address, ...]:
    if isinstance(address, IPv4Address):
        return ()
    if any(address in network for network in _ENDING_IN_IPV4):
        return (IPv4Address(address.packed[-4:]),)
    return (address.sixtofour,) if address.sixtofour else address.teredo or ()


@dataclass(frozen=True)
class Destination:
    host: str  # in lower case, without brackets or a final dot
    port: int

    @classmethod
    def parse(cls, authority: str, default_port: int) -> Self:
        """Raise `ValueError` unless it is `host` or `host:port`."""
        found = _AUTHORITY.fullmatch(authority.lower())
        if not found or len(authority) > _AUTHORITY_LENGTH_MAX or int(found["port"] or 0) > 65535:
            raise ValueError("not a host")
        host = found["name"] or str(IPv6Address(found["ipv6"]))
        return cls(host, int(found["port"] or default_port))

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def literal(self) -> Address | None:
        """The address, where it is known without asking a name server."""
        try:
            return ip_address("127.0.0.1" if self.host == "localhost" else self.host)
        except ValueError:
            return None

    def __str__(self) -> str:
        """A rule that covers it."""
        return self.authority.rpartition(":")[0] if self.port in (80, 443) else self.authority


def parse_rule(rule: str) -> tuple[bool, Destination]:
    """Whether the rule is for subdomains, and its host. Port 0 stands for every port."""
    rule = rule.strip()
    return rule.startswith("*."), Destination.parse(rule.removeprefix("*."), 0)


def covers(rules: Iterable[str], destination: Destination) -> bool:
    return any(_covers(rule, destination) for rule in rules)


def _covers(rule: str, destination: Destination) -> bool:
    try:
        subdomains, named = parse_rule(rule)
    except ValueError:
        return False
    if named.port not in (0, destination.port):
        return False
    if subdomains:
        return destination.literal is None and destination.host.endswith(f".{named.host}")
    return destination.host == named.host
