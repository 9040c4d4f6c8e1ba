"""LangGraph with a synced SQLite checkpointer. Its state keeps only the last wave's results."""

import asyncio
import operator
import os
import tempfile
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.peers import workload

State = TypedDict(
    "State",
    {"done": Annotated[int, operator.add]}
    | {f"out{slot}": str for slot in range(max(map(len, workload.WAVES)))},
    total=False,
)


def node(slot: int) -> Callable[[Any], Awaitable[dict[str, Any]]]:
    async def step(state: Any) -> dict[str, Any]:
        return {f"out{slot}": state["out0"], "done": 1}

    return step


def graph() -> StateGraph:
    built, previous = StateGraph(State), [START]
    for number, wave in enumerate(workload.WAVES):
        names = [f"{name}-{number}" for name in wave]
        for slot, name in enumerate(names):
            built.add_node(name, node(slot))
            built.add_edge(previous if len(previous) > 1 else previous[0], name)
        previous = names
    return built.add_edge(previous[0], END)


async def bench(file: str) -> dict[str, float]:
    async with AsyncSqliteSaver.from_conn_string(file) as saver:
        app = graph().compile(checkpointer=saver)

        async def run_one(number: int) -> None:
            start, thread = {"out0": workload.PAYLOAD, "done": 0}, {"thread_id": str(number)}
            state = await app.ainvoke(start, {"configurable": thread}, durability="sync")
            assert state["done"] == workload.STEPS

        return await workload.measure(run_one)


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
    with tempfile.TemporaryDirectory() as folder:
        workload.report(asyncio.run(bench(f"{folder}/checkpoints.sqlite")))
