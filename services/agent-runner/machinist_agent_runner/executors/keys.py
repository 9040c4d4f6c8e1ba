"""Model keys, from the vendors' usual variables. A sandbox gets the step's token in their place."""

from collections.abc import Mapping

from machinist_events.faults import FaultError
from machinist_gateway.inference import PREFIXES
from machinist_gateway.permit import ModelAccess, Upstream, Vendor, url_variable
from machinist_gateway.uplink import http_url

# In the order in which the vendors' own programs prefer them.
KEY_VARIABLES: frozendict[Vendor, tuple[str, ...]] = frozendict(
    {
        "anthropic": ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
        "openai": ("OPENAI_API_KEY",),
    }
)
_BASE_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}


def find_upstream(vendor: Vendor, environ: Mapping[str, str]) -> Upstream | None:
    variable = next((name for name in KEY_VARIABLES[vendor] if environ.get(name, "").strip()), None)
    if variable is None:
        return None
    key = environ[variable].strip()
    if not (key.isascii() and key.isprintable()):
        raise FaultError(f"{variable} holds a character that no key has.", "Copy the key again.")
    headers = {"authorization": f"Bearer {key}"}
    if variable == "ANTHROPIC_API_KEY":
        headers = {"x-api-key": key}
    elif variable == "CLAUDE_CODE_OAUTH_TOKEN":
        headers["anthropic-beta"] = "oauth-2025-04-20"
    url = http_url(environ.get(url_variable(vendor)) or _BASE_URLS[vendor], url_variable(vendor))
    if url.user or url.password:
        cause = f"{url_variable(vendor)} holds a user name or a password."
        raise FaultError(cause, f"Remove it: the credential goes in {variable}.")
    return Upstream(vendor, str(url), frozendict(headers), variable)


def stand_ins(access: ModelAccess, gateway_url: str) -> dict[str, str]:
    """The same variables as the operator set, but for the gateway."""
    env = {}
    for upstream in access.upstreams:
        env[url_variable(upstream.vendor)] = gateway_url + PREFIXES[upstream.vendor]
        env[upstream.key_variable] = access.token
    return env
