"""The five services of one home, each a process, and the NATS server that they start."""

from contextlib import suppress

import psutil

SERVICES = ("intake", "orchestrator", "agent-runner", "gate", "publisher")
VICTIMS = (*SERVICES, "nats-server", "keeper")


def embedded(home, which="nats-server"):
    """This home's NATS server or its keeper, which are known by their working directory."""
    argument = "--config" if which == "nats-server" else "-I"
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(home.resolve() / "nats") and argument in process.cmdline():
                return process
    return None


class Fleet:
    def __init__(self, scene):
        self._scene = scene
        self._processes = {}
        for service in SERVICES:
            self.revive(service)

    def revive(self, victim):
        """Nobody restarts NATS: that is left to Machinist."""
        if victim in SERVICES and victim not in self._processes:
            self._processes[victim] = self._scene.start("serve", victim, "--listen", "127.0.0.1:0")

    def kill(self, victim):
        """Whether it was there to be killed."""
        if process := self._processes.pop(victim, None):
            process.popen.kill()
            return process.popen.wait() == -9
        if victim not in SERVICES and (process := embedded(self._scene.home, victim)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
                return True
        return False

    def is_up(self, victim):
        if victim in SERVICES:
            return victim in self._processes and "Serving" in self._processes[victim].stderr
        return embedded(self._scene.home) is not None

    def deaths(self):
        """Starts again each service that ended by itself, and gives its last words."""
        for service, process in list(self._processes.items()):
            if (code := process.popen.poll()) is not None:
                del self._processes[service]
                self.revive(service)
                yield f"the {service} ended by itself with {code}: {process.stderr[-400:]}"
