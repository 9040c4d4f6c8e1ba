"""A package index for pip, uv and npm with one small package each, and the habits of real ones."""

import hashlib
import io
import json
import tarfile
import zipfile

from aiohttp import web

WHEEL_NAME = "tiny-1.0-py3-none-any.whl"
METADATA = b"Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"


def wheel():
    files = {
        "tiny.py": "",
        "tiny-1.0.dist-info/METADATA": METADATA,
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "tiny-1.0.dist-info/RECORD": "",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarball(name, version, files):
    buffer = io.BytesIO()
    manifest = json.dumps({"name": name, "version": version}).encode()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, content in {"package.json": manifest, **files}.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


class Index:
    """Serves Python packages under /pypi/simple/ and npm's under /npm/."""

    def __init__(self, authorization=None, package=("@acme/tiny", "1.0.0", {"index.js": b""})):
        self.authorization = authorization
        self.wheel = wheel()
        self.name, self.version, _ = package
        self.tarball = tarball(*package)
        self.tarball_path = f"/npm/{self.name}/-/package.tgz"

    async def __call__(self, request):
        if request.headers.get("authorization") != self.authorization:
            return web.Response(status=401)
        origin = f"{request.scheme}://{request.host}"
        dist = {"tarball": origin + self.tarball_path}
        versions = {self.version: {"name": self.name, "version": self.version, "dist": dist}}
        packument = {"name": self.name, "dist-tags": {"latest": self.version}, "versions": versions}
        replies = {
            "/pypi/simple/tiny/": web.Response(
                status=302, headers={"location": f"{origin}/v2/tiny/"}
            ),
            "/v2/tiny/": self._project_page(request, origin),
            f"/files/{WHEEL_NAME}": web.Response(body=self.wheel),
            f"/files/{WHEEL_NAME}.metadata": web.Response(body=METADATA),
            f"/npm/{self.name}": web.json_response(packument),
            self.tarball_path: web.Response(body=self.tarball),
        }
        return replies.get(request.path, web.Response(status=404))

    def _project_page(self, request, origin):
        """JSON with a relative link for uv, and HTML with an absolute one for pip."""
        digest = hashlib.sha256(self.wheel).hexdigest()
        if request.headers.get("user-agent", "").startswith("uv/"):
            file = {"filename": WHEEL_NAME, "url": f"../../files/{WHEEL_NAME}"}
            page = {"name": "tiny", "files": [file | {"hashes": {"sha256": digest}}]}
            return web.json_response(page, content_type="application/vnd.pypi.simple.v1+json")
        link = f"{origin}/files/{WHEEL_NAME}#sha256={digest}"
        anchor = f"<a href='{link}' data-core-metadata='true'>{WHEEL_NAME}</a>"
        return web.Response(text=f"<!DOCTYPE html>{anchor}", content_type="text/html")
