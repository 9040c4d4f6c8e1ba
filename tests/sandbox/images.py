"""Images made from this machine's own files, since tests reach no registry."""

import io
import re
import secrets
import subprocess
import tarfile
from contextlib import closing, contextmanager

import docker

from tests.sandbox.fixtures import IMAGE


def libraries(*programs):
    return set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True)))


@contextmanager
def image(files, changes, *, on_top=False):
    """`files` maps a path in the image to one of this machine. `changes` are Dockerfile lines."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for target, source in files.items():
            archive.add(source, target.lstrip("/"))
    name = f"localhost/machinist-test-{secrets.token_hex(4)}"
    with closing(docker.from_env()) as client:
        if on_top:
            container = client.containers.create(IMAGE, "true")
            container.put_archive("/", buffer.getvalue())
            container.commit(name, changes=changes)
            container.remove()
        else:
            client.api.import_image_from_data(buffer.getvalue(), name, changes=changes)
        try:
            yield name
        finally:
            client.images.remove(name, force=True)
