from ipaddress import ip_address, ip_network

import pytest

from omnispool.errors import Refusal
from omnispool.net.addresses import check_url, is_allowed
from omnispool.text import redact


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1
    192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 168.63.129.16 ::1 :: fe80::1 fd00:ec2::254
    fec0::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1::
    2001::1""".split(),  # noqa: SIM905
)
def test_addresses_that_are_not_public_are_refused(address):
    assert not is_allowed(ip_address(address), [])


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:4700::1111", "::ffff:93.184.215.14"])
def test_public_addresses_pass(address):
    assert is_allowed(ip_address(address), [])


def test_the_operator_can_allow_a_network():
    allowed = [ip_network("10.1.0.0/16")]
    verdicts = [
        is_allowed(ip_address(a), allowed) for a in ("10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1")
    ]
    assert verdicts == [True, True, False]


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("http://localhost/a", "address_not_allowed"),
        ("http://2130706433/", "address_not_allowed"),
        ("http://0x7f.1/", "address_not_allowed"),
        ("http://[::1]:8/", "address_not_allowed"),
        ("http://example.com@127.0.0.1/", "address_not_allowed"),
        ("ftp://example.com/a", "invalid_uri"),
        ("http:///a", "invalid_uri"),
        ("http://example.com:99999/", "invalid_uri"),
        ("http://a..b/", "invalid_uri"),
        ("http://example.com/a\r\nHost: b", "invalid_uri"),
    ],
)
def test_what_is_plain_from_a_url_is_refused_at_once(url, code):
    with pytest.raises(Refusal) as caught:
        check_url(url, [], "uri")
    assert caught.value.code == code


def test_secrets_are_redacted():
    text = (
        "GET https://me:pw@host/a.mp3?X-Amz-Signature=abc and redis://:pw@host/0, osk_" + "k" * 43
    )
    assert redact(text) == "GET https://host/a.mp3?[redacted] and redis://host/0, osk_[redacted]"
