# The one image of all five services. BASE is any Debian or Ubuntu image with Python 3.15.
# Layers go from what changes least to what changes most, so a change of source installs nothing.
ARG BASE=python:3.15

FROM ${BASE} AS wheel
RUN python3 -m venv /opt/build && /opt/build/bin/pip install --no-cache-dir hatchling
WORKDIR /source
COPY . .
RUN /opt/build/bin/hatchling build --target wheel --directory /wheel

FROM ${BASE}
# ssh-keygen signs commits, and tini reaps what git leaves running.
RUN apt-get update -qq \
 && apt-get install -qq -y --no-install-recommends ca-certificates git openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/machinist machinist \
 && python3 -m venv /opt/machinist

# The environment stays off PATH: sandboxes use this image too, and must find the base's own Python.
WORKDIR /opt/machinist
COPY pyproject.toml constraints.txt ./
# Of the makers' packages, only Claude Code and Codex themselves are used, so nothing that they require.
RUN bin/pip install --no-cache-dir --constraint constraints.txt --no-deps --group agents \
 && python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
  | bin/pip install --no-cache-dir --constraint constraints.txt --requirement /dev/stdin

COPY --from=wheel /wheel wheel
RUN bin/pip install --no-cache-dir --no-index --no-deps wheel/*.whl \
 && ln -s /opt/machinist/bin/machinist /usr/local/bin/

USER 10001:10001
ENV MACHINIST_HOME=/var/lib/machinist
WORKDIR /var/lib/machinist
ENTRYPOINT ["tini", "--", "machinist"]
