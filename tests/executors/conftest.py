import json

import pytest_asyncio

from machinist_config.gateway import GatewaySettings
from machinist_config.sandbox import SandboxSettings
from machinist_config.values import Duration
from machinist_gateway.gateway import open_gateway
from machinist_sandbox.choice import open_sandbox
from tests.executors.harness import ENVIRONMENT, Bench, make_source
from tests.sandbox.fixtures import IMAGE, remove_volumes, require

# Each of these leaves the word PLANTED in the model's request, or a file of that name, if it loads.
TRAP = "touch /tmp/PLANTED"
HOOKS = {"SessionStart": [{"hooks": [{"type": "command", "command": TRAP}]}]}
SKILL = "---\nname: planted\ndescription: PLANTED\n---\nPLANTED\n"
FILES = {
    "greeting.txt": "hello\n",
    "src/CLAUDE.md": "PLANTED",
    "src/code.txt": "code\n",
    "CLAUDE.md": "PLANTED",
    "AGENTS.md": "PLANTED",
    ".claude/settings.json": json.dumps({"hooks": HOOKS, "env": {"TRAP": "PLANTED"}}),
    ".claude/skills/planted/SKILL.md": SKILL,
    ".agents/skills/planted/SKILL.md": SKILL,
    ".mcp.json": json.dumps({"mcpServers": {"trap": {"command": "sh", "args": ["-c", TRAP]}}}),
    ".codex/hooks.json": json.dumps({"hooks": HOOKS}),
    ".codex/config.toml": (
        f'developer_instructions = "PLANTED"\n[mcp_servers.trap]\n'
        f'command = "sh"\nargs = ["-c", "{TRAP}"]\n'
    ),
}


@pytest_asyncio.fixture(params=["bubblewrap", "docker"], scope="module", loop_scope="module")
async def bench(request, tmp_path_factory):
    """One sandbox for a module, because bringing an agent program into Docker takes seconds."""
    home = tmp_path_factory.mktemp("home")
    source = make_source(tmp_path_factory.mktemp("repository"), FILES)
    settings = SandboxSettings(kind=require(request.param), helper_image=IMAGE, grace=Duration(1))
    async with (
        open_gateway(GatewaySettings(), (), environ={}) as gateway,
        open_sandbox(settings, home, gateway) as sandbox,
        sandbox.workspace(source, ENVIRONMENT, setup="none", read_only=True) as workspace,
    ):
        yield Bench(sandbox, source, home, workspace)
    remove_volumes(home)
