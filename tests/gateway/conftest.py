import ssl
import subprocess
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """A private authority, and a server context with its certificate for loopback names."""
    folder = tmp_path_factory.mktemp("authority")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    for command in (
        f"{new} -keyout ca.key -out ca.pem -subj /CN=authority -addext keyUsage=keyCertSign",
        f"{new} -keyout site.key -out site.pem -subj /CN=site -CA ca.pem -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:index.test",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "site.pem", folder / "site.key")
    return SimpleNamespace(file=folder / "ca.pem", key=folder / "ca.key", tls=tls)
