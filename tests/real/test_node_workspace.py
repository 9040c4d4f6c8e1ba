"""An npm workspace whose tests talk to a real PostgreSQL, which `[services.db]` starts."""

import json
import shutil
from pathlib import Path

import pytest

from machinist_testkit.agent.script import Turn
from tests.sandbox.fixtures import require
from tests.scene import FILES

CONFIGURATION = """\
setup = ["npm install --no-audit"]
test = ["npm test --workspaces --if-present"]
env = {{ DATABASE_URL = "postgres://shop@127.0.0.1:5433/postgres" }}

[services.db]
command = "{bin}/initdb -U shop -A trust --no-sync && exec {bin}/postgres -k /tmp"
env = {{ PGDATA = "/tmp/db", PGPORT = "5433" }}
port = 5433
"""
DATABASE = """\
import pg from "pg";

export async function connect() {
  const client = new pg.Client(process.env.DATABASE_URL);
  await client.connect();
  await client.query("CREATE TEMPORARY TABLE orders (item text, cents integer)");
  return client;
}
"""
ORDERS = """\
export const place = (db, item, cents) =>
  db.query("INSERT INTO orders VALUES ($1, $2)", [item, cents]);
"""
REVENUE = """\
export async function revenue(db) {
  const { rows } = await db.query("SELECT coalesce(sum(cents), 0)%s AS cents FROM orders");
  return rows[0].cents;
}
"""
TEST = """\
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "@shop/database";
import * as orders from "./orders.js";

test("%s", async (t) => {
  const db = await connect();
  t.after(() => db.end());
  await orders.place(db, "tea", 250);
  await orders.place(db, "cake", 400);
  assert.equal(%s);
});
"""
MODULE = "packages/orders/orders.js"


def package(name, **fields):
    return json.dumps({"name": name, "private": True, "type": "module", **fields})


def workspace(postgres):
    return {
        ".machinist.toml": CONFIGURATION.format(bin=postgres),
        ".gitignore": "node_modules/\n",
        "package.json": package("shop", workspaces=["packages/*"], engines={"node": ">=26"}),
        "packages/database/package.json": package(
            "@shop/database", version="1.0.0", exports="./index.js", dependencies={"pg": "8.23.1"}
        ),
        "packages/database/index.js": DATABASE,
        "packages/orders/package.json": package(
            "@shop/orders", scripts={"test": "node --test"}, dependencies={"@shop/database": "*"}
        ),
        MODULE: ORDERS,
        "packages/orders/place.test.js": TEST
        % ("orders are stored", '(await db.query("TABLE orders")).rowCount, 2'),
    }


@pytest.fixture
def postgres():
    """The folder of PostgreSQL's programs, where Debian puts them."""
    require("bubblewrap")
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (servers and shutil.which("npm")):
        pytest.skip("needs PostgreSQL and Node.js")
    return servers[-1].parent


def test_a_workspace_that_needs_postgresql_goes_from_issue_to_ready(postgres, scene):
    base = workspace(postgres)
    scene.repository(dict.fromkeys(FILES) | base, "Add up the revenue", "In cents, as a number.")
    test = {
        "packages/orders/revenue.test.js": TEST % ("orders add up", "await orders.revenue(db), 650")
    }
    # Only a real server shows the mistake: its sum is a bigint, which the client gives as text.
    as_text, as_number = ({MODULE: ORDERS + REVENUE % cast} for cast in ("", "::integer"))
    scene.agents(
        implementer=Turn(write=as_text | test),
        fixer=Turn(write=as_number, shell="""grep -qF "'650' !== 650" && node --test"""),
    )
    scene.run().exits(0)

    assert scene.repo.files(scene.branch) == base | test | as_number
    status = scene.status()
    assert (status["label"], status["repairs"]) == ("machinist:ready-for-review", 1)
    assert status["checks"] == [{"name": "npm test --workspaces --if-present", "passed": True}]
    for words in ("the tests passed before this change", "'650' !== 650", "they fail there"):
        assert words in scene.pull.body
    assert "was refused" not in scene.pull.body
