"""Machinist beside Temporal, DBOS and LangGraph, one after another. The last line is JSON.

The peers are installed into .cache on first use: their libraries with pip, and the Temporal and
PostgreSQL servers from conda-forge with micromamba.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.workload import BURST, STEPS, WAVES

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[1] / ".cache"
PYTHON, TEMPORAL = CACHE / "peers/bin/python", CACHE / "temporal/bin/temporal"


def provide() -> Path:
    """Returns the folder of PostgreSQL's programs, which must be readable by `nobody`."""
    subprocess.run([sys.executable, "-m", "venv", PYTHON.parents[1]], check=True)
    pip = [PYTHON, "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
    subprocess.run([*pip, "-r", HERE / "requirements.txt"], check=True)
    if not TEMPORAL.exists():
        if not shutil.which("micromamba"):
            sys.exit("The Temporal and PostgreSQL servers come by micromamba. Install it.")
        create = ["micromamba", "create", "-y", "-q", "-c", "conda-forge"]
        packages = ["temporalio-cli", "postgresql"]
        subprocess.run([*create, "-p", TEMPORAL.parents[1], *packages], check=True)
    return TEMPORAL.parent


def run(name: str, python: object, module: str, *arguments: object) -> dict[str, float]:
    command = map(str, (python, "-m", f"benchmarks.peers.{module}", *arguments))
    figures = json.loads(subprocess.check_output([*command], cwd=HERE.parents[1]))
    cells = (f"{key} {value:8.1f}" for key, value in figures.items())
    print(f"{name:<27}", *cells, sep="  ", flush=True)
    return figures


def main() -> None:
    programs = provide()
    print(f"{STEPS} steps in {len(WAVES)} waves; {BURST} runs at once")
    ours = run("Machinist", sys.executable, "on_machinist")
    temporal = run("Temporal", PYTHON, "on_temporal", TEMPORAL)
    others = [
        run("Temporal, local activities", PYTHON, "on_temporal", TEMPORAL, "local"),
        run("DBOS", PYTHON, "on_dbos", programs),
        run("LangGraph", PYTHON, "on_langgraph"),
    ]
    best = max(each["runs_per_s"] for each in (temporal, *others))
    ratios = {
        "throughput_vs_best_peer": ours["runs_per_s"] / best,
        "latency_vs_temporal": temporal["idle_ms"] / ours["idle_ms"],
        "replay_vs_temporal": ours["replays_per_s"] / temporal["replays_per_s"],
    }
    print(json.dumps({key: round(value, 2) for key, value in ratios.items()}))


main()
