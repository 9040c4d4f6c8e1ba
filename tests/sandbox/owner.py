"""A process that runs one command in a sandbox: KIND HOME GIT_DIR SCRIPT [KUBERNETES_KEYS]."""

import asyncio
import json
import sys
from pathlib import Path

from machinist_config.sandbox import KubernetesSettings, SandboxSettings
from machinist_sandbox.choice import open_sandbox
from machinist_sandbox.contract import Program
from tests.sandbox.fixtures import IMAGE
from tests.sandbox.harness import ListeningGateway, Repository, checkout, environment, output


async def main(kind, home, git_dir, script, cluster_keys="{}"):
    repository = Repository(Path(git_dir))
    source = repository.source()
    cluster = KubernetesSettings(**json.loads(cluster_keys))
    settings = SandboxSettings(kind=kind, helper_image=IMAGE, kubernetes=cluster)
    programs = [Program("head", repository.git_dir / "HEAD")] if "programs" in script else []
    async with (
        open_sandbox(settings, Path(home), ListeningGateway()) as sandbox,
        checkout(sandbox, source, environment("true")) as workspace,
    ):
        await output(workspace, script, programs=programs)
        print(*repository.changes(await workspace.collect(), source.head))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
