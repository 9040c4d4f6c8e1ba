"""Who may use a home together, and what a short command pays for."""

import json
import subprocess
import sys

from machinist_cli.home import Home
from machinist_cli.report import print_json
from machinist_config.settings import Settings
from machinist_testkit.agent.script import Turn


def test_a_restore_and_a_run_keep_each_other_out(scene):
    scene.agents(planner=Turn(sleep_s=300))
    scene.start("backup", backup := scene.folder / "backup.tar.zst").exits(0)
    with Home(scene.home, Settings()).restoring():
        assert "A restore into" in scene.run().exits(1).stderr
    run = scene.run().says("planner")
    assert "is at work" in scene.start("restore", backup).exits(2).stderr
    run.popen.terminate()
    run.exits(130)
    scene.start("restore", backup).exits(0)


def test_a_command_loads_no_library_that_it_does_not_use_and_each_still_works(scene):
    script = """
import sys
from machinist_cli.main import main
assert main(["status"]) == 0
assert not {"aiohttp.client", "httpx"} & sys.modules.keys()
import githubkit
assert not {"click", "jwt.algorithms"} & sys.modules.keys()
assert githubkit.auth.app.jwt.encode({}, "k" * 32)
from nats.aio.transport import aiohttp as deferred
from aiohttp import web, ClientSession
assert web.Application and deferred.ClientSession is ClientSession
"""
    subprocess.run([sys.executable, "-c", script], env=scene.env, check=True)


def test_json_is_printed_in_ascii_as_the_standard_library_would(capsys):
    for text in ("plain", "\x7f", 'é\u202e\x1b\x9b\U0001f600"\\\n'):
        print_json(value := [{text: [text], "empty": [], "none": {}}])
        assert capsys.readouterr().out == json.dumps(value, indent=2) + "\n"
