from ipaddress import IPv6Address, ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from machinist_gateway.hosts import Destination, covers, is_private

PRIVATE = """
    0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 168.63.129.16 169.254.0.1
    172.16.0.1 172.31.255.255 192.0.0.1 192.168.1.1 224.0.0.1 255.255.255.255
    :: ::1 fc00::1 fdff::1 fe80::1 fec0::1 ff02::1 64:ff9b:1::1 2001:0:c633:6401::f5ff:fffe
"""
PUBLIC = "100.128.0.1 172.32.0.1 192.0.2.1 198.18.0.1 198.51.100.7 203.0.113.9 2001:db8::1"


def test_private_addresses_are_told_from_public_ones():
    assert [text for text in PRIVATE.split() if not is_private(ip_address(text))] == []
    assert [text for text in PUBLIC.split() if is_private(ip_address(text))] == []


@settings(derandomize=True)
@given(st.ip_addresses(v=4))
def test_an_address_inside_ipv6_is_judged_as_itself(address):
    forms = [
        IPv6Address(f"{start}{address}") for start in ("::", "::ffff:", "::ffff:0:", "64:ff9b::")
    ]
    forms.append(IPv6Address(0x2002 << 112 | int(address) << 80))
    assert {is_private(form) for form in forms} == {is_private(address)}


@pytest.mark.parametrize(
    ("rule", "authority", "expected"),
    [
        ("example.org", "EXAMPLE.org.:8443", True),
        (" Example.ORG\r", "example.org", True),
        ("example.org", "www.example.org", False),
        ("example.org", "example.org.example.net", False),
        ("*.example.org", "a.b.example.org", True),
        ("*.example.org", "example.org", False),
        ("*.example.org", "badexample.org", False),
        ("*.example.org:8443", "a.example.org:8443", True),
        ("example.org:8443", "example.org", False),
        ("[2001:db8::1]:443", "[2001:DB8:0::1]", True),
        ("*.2.1", "192.0.2.1", False),
        ("*", "example.org", False),
    ],
)
def test_a_rule_covers_only_what_it_names(rule, authority, expected):
    assert covers([rule], Destination.parse(authority, 443)) is expected


@pytest.mark.parametrize(
    "text", ["", "*.org", "a b", "a..b", "a:70000", "a@b", "[a]", "a" * 64, "a." * 200]
)
def test_what_is_not_a_host_cannot_be_asked_for_and_so_never_becomes_a_rule(text):
    with pytest.raises(ValueError, match=r"host|parts"):
        Destination.parse(text, 443)


@pytest.mark.parametrize("authority", ["Example.org", "example.org:8443", "[2001:db8::1]:80"])
def test_a_recorded_host_is_a_rule_that_allows_it(authority):
    destination = Destination.parse(authority, 443)
    assert covers([str(destination)], destination)
