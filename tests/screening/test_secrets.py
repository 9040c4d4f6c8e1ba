import json
from base64 import b64encode, encodebytes, urlsafe_b64encode
from hashlib import sha1, sha256, sha512
from textwrap import fill
from urllib.parse import quote, quote_plus

import pytest

from machinist_screening.secrets import Leak, Secrets, held_values
from tests.screening.samples import GITHUB, HELD, TOKENS, noise, private_key

secrets = Secrets([HELD])


@pytest.mark.parametrize("name", TOKENS)
def test_a_token_is_found_once_and_redacted_whole(name):
    text = f'é\nkey = "{TOKENS[name]}"\nend'
    assert secrets.redact(text) == 'é\nkey = "[redacted]"\nend'
    assert [leak.line for leak in secrets.find(text)] == [2]
    assert TOKENS[name][-12:] not in repr(secrets.find(text))


@pytest.mark.parametrize("name", [name for name in TOKENS if name not in {"shopify", "gitlab"}])
def test_a_token_is_redacted_inside_a_json_transcript(name):
    line = json.dumps({"text": f"a\n{TOKENS[name]}, b"})
    assert json.loads(secrets.redact(line)) == {"text": "a\n[redacted], b"}


def test_the_secret_half_of_an_aws_key_is_redacted():
    assert secrets.redact(f"AWS_SECRET_ACCESS_KEY={noise(40)}").endswith("KEY=[redacted]")


def test_a_private_key_that_was_cut_short_is_redacted():
    assert secrets.redact(private_key()[:300] + "\nthe end") == "[redacted]\nthe end"


@pytest.mark.parametrize("secret", [GITHUB, private_key()], ids=["token", "key"])
def test_a_recognised_secret_is_found_in_base64(secret):
    assert secrets.redact(f"data: {b64encode(secret.encode()).decode()}") == "data: [redacted]"


@pytest.mark.parametrize(
    "encode",
    [
        *(bytes.decode, bytes.hex, quote, quote_plus),
        lambda raw: raw.hex().upper(),
        lambda raw: fill(raw.hex(), 20),
        lambda raw: b64encode(raw).decode(),
        lambda raw: urlsafe_b64encode(raw).decode(),
    ],
    ids=["raw", "hex", "url", "form", "HEX", "wrapped hex", "base64", "url-safe base64"],
)
def test_a_held_value_is_redacted_in_any_encoding(encode):
    assert secrets.redact(f"a\n{encode(HELD.encode())}\nb") == "a\n[redacted]\nb"


def test_a_held_value_is_found_wherever_it_falls_in_wrapped_base64():
    for offset in range(60):
        dump = encodebytes(b"-" * offset + HELD.encode() + b"-" * 9).decode()
        assert len(secrets.find(dump)) == 1
        assert secrets.redact(json.dumps(dump)).count("[redacted]") == 1


def test_a_held_value_is_found_however_json_escapes_it():
    value = 'pass"wörd\\1'
    assert Secrets([value]).redact(json.dumps([value])) == '["[redacted]"]'


def test_overlapping_secrets_leave_nothing_behind():
    assert Secrets(["abcdefghij", "ghijklmnop"]).redact("-abcdefghijklmnop-") == "-[redacted]-"


@pytest.mark.parametrize(
    "padding", ["a\0" * 2000, "a\0" * 2000 + "a", "\udc80"], ids=["even", "odd", "lone"]
)
def test_nuls_and_surrogates_do_not_shift_a_redaction(padding):
    assert secrets.redact(f"{padding} {TOKENS['shopify']} ") == f"{padding} [redacted] "


def test_a_value_too_short_to_tell_from_a_word_is_ignored():
    assert Secrets(["", "example"]).redact("an example") == "an example"


@pytest.mark.parametrize(
    "text",
    [
        f"commit {sha1(b'').hexdigest()} sha256:{sha256(b'').hexdigest()}",
        f'"integrity": "sha512-{b64encode(sha512(b"").digest()).decode()}"',
        'heroku_api_key = "3f2504e0-4f89-41d3-9a0c-0305e82c3301"',
        'password = "test"',
        "postgres://user:pass@localhost mongodb://admin:s3cr3tw0rd@db.internal:27017/app",
        f'sourcegraph = "{sha1(b"a").hexdigest()}"',
        "ghp_" + "x" * 36 + " AKIA" + "IOSFODNN7EXAMPLE sk-ant-api03-your-key-here",
        f'"sk_test_{noise(24)}"',
        'begin = "-----BEGIN PRIVATE KEY-----"\n' + "strip(it)\n" * 9 + "-----END PRIVATE KEY-----",
    ],
    ids=lambda text: text[:30],
)
def test_an_ordinary_line_raises_no_alarm(text):
    assert secrets.find(text) == []
    assert secrets.redact(text) == text


def test_an_allow_list_comment_excuses_only_its_line_and_never_a_redaction():
    text = f"{GITHUB} # gitleaks:allow\n{GITHUB}"
    assert secrets.find(text) == [Leak(2, "GitHub token")]
    assert GITHUB not in secrets.redact(text)


def test_only_our_credentials_are_taken_from_the_environment():
    names = ["GH_TOKEN", "GITHUB_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"]
    names += ["ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "MACHINIST_WEBHOOK_SECRET"]
    environ = {name: f"{name} value\n" for name in names} | {
        "MACHINIST_NATS_URL": "nats://user:pass%2Fword@localhost",
        "ANTHROPIC_BASE_URL": "https://example.com",
        "GITHUB_REPOSITORY": "owner/repository",
        "CACHE_KEY": "dependencies",
        "CODEX_API_KEY": "",
    }
    assert held_values(environ) == [*(f"{name} value" for name in names), "pass/word"]
