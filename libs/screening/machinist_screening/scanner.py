"""Credentials known by their shape. Every rule here is precise: a false alarm stops a run.

Kingfisher scans in this process and offline; its validation, which calls vendors, is never used.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

lazy import kingfisher_sdk


class Sighting(NamedTuple):
    """Where a secret stands in a text's UTF-8 bytes."""

    start: int
    end: int
    kind: str


# The vendors that matter most get rules of our own. Kingfisher's lack the newest forms, want
# certain characters after a token, and report an AWS key only beside its secret half.
_SHAPES = (
    ("GitHub token", rb"ghs_\d++_[\w-]{8,512}+\.[\w-]{8,}+\.[\w-]{8,}+"),
    ("GitHub token", rb"gh[pousr]_[A-Za-z0-9]{36,}+"),
    ("GitHub token", rb"github_pat_[A-Za-z0-9]{22}_[A-Za-z0-9]{50,}+"),
    ("Anthropic key", rb"sk-ant-[a-z]{3,8}\d\d-[\w-]{40,}+"),
    ("OpenAI key", rb"sk-(?:proj|svcacct|admin)-(?=[a-z0-9_-]{0,40}[A-Z])[\w-]{40,}+"),
    ("OpenAI key", rb"sk-[A-Za-z0-9]{20}T3BlbkFJ[A-Za-z0-9]{20}"),
    ("AWS key", rb"A(?:(?<![A-Za-z0-9+]A)|(?<=\\[nt]A))[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9+])"),
    ("AWS key", rb"(?i:secret_?access_?key)[\\\"' \t]{0,8}[=:][\\\"' \t]{0,8}([A-Za-z0-9+/]{40})"),
    ("Slack token", rb"xox[abeprs]-(?:\d{1,14}-){1,4}[A-Za-z0-9]{20,}+"),
    ("npm token", rb"npm_[A-Za-z0-9]{36}(?![A-Za-z0-9])"),
    (
        "private key",
        rb"""(?sx) -----BEGIN[ A-Z0-9]{1,20}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
        (?:(?!-----).){0,200}? [A-Za-z0-9+/]{40,}+
        (?: (?:(?!-----).){0,20000}+ -----END[ A-Z0-9]{1,40}-----
          | (?: (?:\s|\\[rn]){1,40}+ [A-Za-z0-9+/=]{16,}+ )*+ )  # a block that was cut short
        """,
    ),
)
_PLACEHOLDER = re.compile(rb"(?i)example|x{12}|0{16}")

# Kingfisher's rules for tokens with a vendor's own prefix. Its others guess from nearby words, or
# match what is often public: JWTs, connection strings, browser keys.
_TRUSTED_RULES = re.compile(
    r"""betterleaks\.(
      1password-service | age-secret | anthropic | artifactory | aws-amazon-bedrock-api-key-long
    | azure-ad-client | buildkite | circleci-personal | databricks | digitalocean | dockerhub
    | doppler | flyio | github | gitlab-(?:pat|deploy|runner) | grafana-(?:cloud|service) | groq
    | hashicorp-tf | heroku-api-key-v2 | huggingface | linear-api | npm | openai | openrouter
    | perplexity | planetscale | postman | pulumi | pypi | rubygems | sendgrid | sentry-(?:org|user)
    | shopify | slack-(?:app|bot|config|session|user|webhook) | stripe | supabase-management
    | tailscale | vault-batch | xai
    )""",
    re.VERBOSE,
)


@cache
def load() -> kingfisher_sdk.Scanner:
    """Compile the rules, which takes seconds until Kingfisher has cached them on disk."""
    return kingfisher_sdk.Scanner(kingfisher_sdk.Rules(confidence="high"))


def recognise(data: bytes) -> Iterator[Sighting]:
    """Every credential with a known shape, in no order and perhaps more than once."""
    for kind, shape in _SHAPES:
        for found in re.finditer(shape, data):
            if kind == "private key" or not _PLACEHOLDER.search(found[0]):
                yield Sighting(*found.span(found.lastindex or 0), kind)
    # With NULs Kingfisher may read UTF-16, and its offsets would no longer be ours.
    for finding in load().scan(data.replace(b"\0", b" ")):
        if _is_precise(finding):
            place = finding.location
            kind = finding.rule_id.split(".")[1].replace("-", " ")
            yield Sighting(place["start_offset"], place["end_offset"], kind)


def _is_precise(finding: kingfisher_sdk.Finding) -> bool:
    if finding.rule_id == "betterleaks.private-key":
        return finding.is_base64_encoded  # in clear text it also matches code that parses keys
    is_sample = finding.secret.startswith(("sk_test_", "rk_test_")) or _PLACEHOLDER.search(
        finding.secret.encode()
    )
    return finding.visible and not is_sample and bool(_TRUSTED_RULES.match(finding.rule_id))
