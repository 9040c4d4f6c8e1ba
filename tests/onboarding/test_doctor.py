"""`machinist doctor`, through the command."""

import socket


def marks(process):
    rows = (line.partition(":")[0].split(maxsplit=1) for line in process.stdout.splitlines())
    return {subject: mark for mark, subject in rows}


def test_after_init_and_a_push_all_is_well_and_nothing_is_written(scene, clone):
    scene.start("init", cwd=clone).exits(0)
    scene.repo.push({".machinist.toml": (clone / ".machinist.toml").read_text()})
    writes = len(scene.github.writes)
    doctor = scene.start("doctor", cwd=clone).exits(0)

    its_own = (
        f"{each} ({scene.repo.full_name})" for each in ("permissions", "test command", "labels")
    )
    subjects = ["configuration", ".machinist.toml", "git", "token", *its_own]
    subjects += ["sandbox", "agent (scripted)", "NATS"]
    assert list(marks(doctor).items()) == [(subject, "ok") for subject in subjects]
    assert (doctor.stderr, len(scene.github.writes)) == ("", writes)


def test_every_failure_is_told_with_its_remedy(scene, clone):
    name = scene.repo.full_name
    scene.repo.grant(scene.github.login, "read")
    (clone / ".machinist.toml").write_text("tests = []")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        scene.configure(
            f'[github.repositories]\ngone = "acme/gone"\n'
            f"[triggers.github.approved]\n"
            f'[nats]\nurl = "nats://user:hunter2hunter2@127.0.0.1:{unanswered.getsockname()[1]}"',
            executor="claude",
        )
        doctor = scene.start("doctor", cwd=clone).exits(2)

    remedies = {
        ".machinist.toml": "The nearest valid one is `test`",
        "permissions (acme/gone)": "Check the name",
        f"permissions ({name})": "Use a token with write access",
        f"test command ({name})": "commit and push .machinist.toml",
        "agent (claude)": "ANTHROPIC_API_KEY",
        "NATS": "correct [nats]",
    }
    failed = [line for line in doctor.stdout.splitlines() if line.startswith("FAIL")]
    for line, (subject, remedy) in zip(failed, remedies.items(), strict=True):
        assert f"{subject}: " in line
        assert remedy in line
    assert f"note  labels ({name}): Missing machinist:requested" in doctor.stdout
    [complaint] = doctor.stderr.splitlines()
    assert complaint.startswith("machinist: ")
    assert "hunter2" not in doctor.stdout + complaint


def test_it_goes_on_without_a_token_or_a_sandbox_and_shows_no_secret(scene):
    scene.github.on("GET", "/user").fail(401, f"Bad credentials: {scene.github.token}")
    scene.kind = "docker"
    scene.configure()
    scene.env["DOCKER_HOST"] = f"unix://{scene.folder}/no-engine.sock"
    doctor = scene.start("doctor").exits(2)

    found = marks(doctor)
    assert [found[each] for each in ("token", "permissions", "sandbox")] == ["FAIL", "skip", "FAIL"]
    assert (found["agent (scripted)"], found["NATS"]) == ("ok", "ok")
    assert scene.github.token not in doctor.stdout + doctor.stderr


def test_a_broken_configuration_sends_the_token_nowhere(scene):
    scene.configure("[limits]\nstrike = 2")
    doctor = scene.start("doctor").exits(2)
    assert "The nearest valid one is `strikes`" in doctor.stdout
    assert (marks(doctor)["git"], marks(doctor)["token"]) == ("ok", "skip")
    assert not scene.github.exchanges
