"""Tokens of the right shape that open nothing, built at run time so that none is committed."""

from base64 import encodebytes
from random import Random
from string import ascii_letters, ascii_uppercase, digits


def noise(length, alphabet=ascii_letters + digits):
    return "".join(Random(length).choices(alphabet, k=length))


def private_key(kind="RSA "):
    body = encodebytes(Random(kind).randbytes(600)).decode()
    return f"-----BEGIN {kind}PRIVATE KEY-----\n{body}-----END {kind}PRIVATE KEY-----"


HELD = f"{noise(12)}/+ ?>~{noise(9)}"
GITHUB = "ghp_" + noise(36)
TOKENS = {
    "github": GITHUB,
    "github app": "ghs_" + noise(36),
    "github app jwt": f"ghs_123456_eyJ{noise(33)}.eyJ{noise(200)}.{noise(40)}-_{noise(44)}",
    "github fine-grained": f"github_pat_{noise(22)}_{noise(59)}",
    "anthropic": f"sk-ant-api03-{noise(93)}AA",
    "anthropic oauth": f"sk-ant-oat01-{noise(93)}AA",
    "openai": f"sk-proj-{noise(74)}T3BlbkFJ{noise(58)}",
    "openai legacy": f"sk-{noise(20)}T3BlbkFJ{noise(20)}",
    "aws": "AKIA" + noise(16, ascii_uppercase + "234567"),
    "slack": f"xoxb-{noise(12, digits)}-{noise(13, digits)}-{noise(24)}",
    "npm": "npm_" + noise(36),
    "shopify": "shpat_" + noise(32, "0123456789abcdef"),
    "gitlab": "glpat-" + noise(20),
    "rsa key": private_key(),
    "pkcs8 key": private_key(""),
    "openssh key": private_key("OPENSSH "),
}
