import pytest

from machinist_agent_runner.casting import Casting
from machinist_config import repository
from machinist_config.settings import load
from machinist_events.faults import FaultError
from machinist_intake.policy import configured

EVERYTHING = """
[server]
listen = "127.0.0.1:7331"
max_concurrent_jobs = 8
worker_token_file = "server/worker.token"
[control_plane]
url = "http://127.0.0.1:7331"
[nats]
credentials_file = "nats.creds"
[github]
write_interval = "0s"
[github.repositories]
shop = "acme/shop"
all = "acme/*"
[repositories.shop]
test = ["make check"]
[repositories.all]
test = ["make test"]
image = "debian"
[triggers.github.approved]
every = "10s"
command = "foreman"
[commands.foreman]
executor = "claude"
model = "sonnet"
timeout = "1h30m"
[roles."reviewer.security"]
executor = "codex"
[roles.scribe]
executor = "mine"
timeout = "90s"
[executors.mine]
command = ["my-agent", "--headless"]
[sandbox]
kind = "docker"
[limits]
tokens_per_issue = 20_000_000
"""


def loaded(home, config, worker=""):
    (home / "config.toml").write_bytes(config if isinstance(config, bytes) else config.encode())
    (home / "worker.toml").write_text(worker)
    return load(home)


def test_the_worker_file_is_laid_over_the_shared_one_key_by_key(tmp_path):
    settings = loaded(tmp_path, EVERYTHING, '[commands.foreman]\nmodel = "opus"')
    assert (settings.commands.foreman.model, settings.commands.foreman.timeout) == ("opus", 5400)
    assert settings.nats.credentials_file == tmp_path / "nats.creds"


@pytest.mark.parametrize(
    "untidy",
    [
        "\ufeff" + EVERYTHING.replace("\n", "\r\n\r\n"),
        ("# Café\n" + EVERYTHING).replace("\n", "\r\n").encode("utf-16"),
        EVERYTHING.replace("\n", "\r").strip(),
        EVERYTHING.replace("[limits]", "[Limits]").replace('"docker"', '"Docker"'),
        EVERYTHING.replace("reviewer.security", "Reviewer.Security").replace("1h30m", "1H 30M"),
        EVERYTHING.replace('"reviewer.security"', "reviewer.security"),
        EVERYTHING.replace('["make test"]', '"make test"'),
    ],
    ids=["notepad", "powershell", "cr", "case", "more case", "dotted", "bare string"],
)
def test_a_file_as_people_type_it_reads_as_the_clean_one(tmp_path, untidy):
    assert loaded(tmp_path, untidy) == loaded(tmp_path, EVERYTHING)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[limit]", "`limit`.*`limits`"),
        ("[roles.reviewer_style]", "`roles.reviewer_style`.*`reviewer.style`"),
        ("[repositories.a.services.db]\nprot = 1", "services.db.prot`.*`port`"),
        ('[sandbox]\nkind = "doker"', "`doker`.*`docker`"),
        ('[commands.foreman]\nexecutor = "claud"', "`claud`.*`claude`"),
        ("[commands.foreman]\ntimeout = 90", "not a duration.*commands.foreman.timeout"),
        ('[commands.foreman]\ntimeout = "0s"', "timeout"),
        ("[limits]\nstrikes = 0", ">= 1.*limits.strikes"),
        ("[limits]\nstrikes = 1\nStrikes = 2", "set twice"),
        ('[executors.a]\ncommand = "a --b"', "array"),
        ('[triggers.github.a]\nevery = "500ms"', "at least"),
        ("[limits", "not valid TOML"),
        ("[limits]".encode("utf-16-le"), "not UTF-8"),
        ("# café".encode("cp1252"), "not UTF-8"),
        ("a." * 5_000 + "a = 1", "not valid TOML"),
        ("[limits]\nstrikes = " + "9" * 5_000, "not valid TOML"),
        (f'[limits]\nchecks_grace = "{"9" * 400}s"', "longer than the limit"),
        ('[nats]\nca_file = "~nobody-of-that-name/ca"', "user who is unknown.*nats.ca_file"),
        ('[repositories.a]\ntest = "a\\u0000"', "repositories.a.test.*NUL"),
        ('[repositories.a.env]\n"A=1" = ""', "name of a variable"),
        ("#" * 300_000, "over the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(FaultError, match=f"config.toml.*{message}"):
        loaded(tmp_path, text)


def test_a_named_repository_outranks_its_owner_and_both_outrank_its_own_file(tmp_path):
    settings = loaded(tmp_path, EVERYTHING)
    own = repository.read(b'test = ["own"]\nsetup = ["own"]', "file")
    shop = configured(settings, "Acme/Shop").over(own)
    assert (shop.test, shop.image, shop.setup) == (("make check",), "debian", ("own",))
    assert configured(settings, "acme/till").test == ("make test",)
    assert configured(settings, "other/shop").test is None


def test_a_model_is_not_passed_to_another_executor(tmp_path):
    casting = Casting(loaded(tmp_path, EVERYTHING), tmp_path)
    parts = [casting.part(role, "opus") for role in ("planner", "reviewer.security", "scribe")]
    assert [(part.name, part.model, part.timeout_s) for part in parts] == [
        ("claude", "opus", 5400),
        ("codex", None, 5400),
        ("mine", None, 90),
    ]
