"""Whose name and signature our commits bear. A key is tried before any work depends on it."""

import os
import subprocess
from pathlib import Path

from machinist_config.commits import CommitSettings
from machinist_events.faults import FaultError
from machinist_git.signing_key import REMEDY, usable_copy

_TRIAL_S_MAX = 20


def author_config(settings: CommitSettings) -> frozendict[str, str]:
    """git's settings, for `Mirrors(author=)`."""
    config = {"user.name": settings.author_name, "user.email": settings.author_email}
    if key := settings.signing_key_file:
        _try_signing(key)
        config |= {"gpg.format": "ssh", "user.signingKey": str(key.absolute())}
    return frozendict({name: value for name, value in config.items() if value})


def _try_signing(key: Path) -> None:
    with usable_copy(key) as copy:
        try:
            trial = subprocess.run(
                ["ssh-keygen", "-q", "-Y", "sign", "-n", "machinist-trial", "-f", copy],
                input="",
                capture_output=True,
                text=True,
                env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
                start_new_session=True,  # with no terminal, it cannot ask for a passphrase
                timeout=_TRIAL_S_MAX,
            )
        except FileNotFoundError as error:
            raise FaultError(
                "ssh-keygen, which signs commits, is not on PATH", "Install OpenSSH's client."
            ) from error
        except subprocess.TimeoutExpired as error:
            raise FaultError(f"Signing with {key} takes over {_TRIAL_S_MAX} s", REMEDY) from error
    if trial.returncode:
        said = trial.stderr.strip().rpartition("\n")[2].replace(copy, key.name)
        raise FaultError(f"ssh-keygen cannot sign with {key} ({said})", REMEDY)
