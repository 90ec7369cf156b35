"""The sections on what a server and its tools cost as the data grows."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from lab import LARGE_TREE, Lab
from results import Row
from servers import Server, output_of

# Each figure per item may grow by this factor at ten times the size.
GROWTH = 1.5


def footprint(lab: Lab) -> None:
    """start, idle memory and CPU; memory, disk and restart with 1M nodes"""

    def empty(kind: str) -> list[float]:
        starts = []
        for _ in range(0 if lab.settings.smoke else 4):
            with lab.temporary(kind) as server:
                starts.append(server.start())
        with lab.temporary(kind) as server:
            starts.append(server.start())
            server.settle()
            cpu, idle = server.cpu_seconds(), 2 * lab.settings.duration
            time.sleep(idle)
            return [
                statistics.median(starts) * 1000,
                server.memory_mib(),
                server.anonymous_memory_mib(),
                (server.cpu_seconds() - cpu) / idle * 100,
            ]

    def large(server: Server) -> list[float]:
        fill = lab.fills[server.kind]
        server.kill()
        restart = server.start()
        server.settle()
        return [fill["per_second"], fill["peak"], fill["written"], restart * 1000, server.memory_mib()]

    rows = [
        Row("start to first answer, empty", "ms", 10),
        Row("memory, idle", "MiB", 10),
        Row("the part of it that is not mapped from files", "MiB"),
        Row("CPU, idle", "% of a core", at_most=0.1),
    ]
    lab.fill_in(rows, empty)
    rows = [
        Row("creating 1M nodes, 16 × 64", "requests/s", 1),
        Row("peak memory while creating them", "MiB", 2.3),
        Row("written to disk while creating them", "MiB"),
        Row("restart after `kill -9`, 1M nodes", "ms", 5),
        Row("memory after that restart", "MiB", 3),
    ]
    lab.compare(lab.large, rows, large)


def scale(lab: Lab) -> None:
    """zkd alone: time, memory and disk per item at one size and at ten times that"""

    def nodes(server: Server, count: int) -> list[float]:
        memory, fill = server.memory_mib(), server.bench(f"fill --nodes {count} --keep")
        server.settle()
        per_item = 2**20 / fill["count"]
        filled = [
            1e6 / fill["per_second"],
            (server.memory_mib() - memory) * per_item,
            server.written_mib() * per_item,
        ]
        server.kill()
        return [*filled, server.start() * 1e6 / fill["count"]]

    def held(server: Server, options: str) -> list[float]:
        server.settle()
        memory = server.memory_mib()
        with server.holding(options) as result:
            server.settle()
            return [1e6 / result["per_second"], (server.memory_mib() - memory) * 2**20 / result["count"]]

    def children(server: Server, count: int) -> list[float]:
        return held(server, f"fill --nodes {count} --children {count} --keep")

    def watches(server: Server, count: int) -> list[float]:
        server.bench(f"fill --root /watched --nodes {count} --keep")
        return held(server, f"watches --root /watched --nodes {count} --reuse")

    def connections(server: Server, count: int) -> list[float]:
        return held(server, f"idle --connections {count}")

    more = [("written to disk", "bytes"), ("restart", "µs")]
    _at_two_sizes(lab, "1M and 10M nodes", 1_000_000, nodes, more)
    _at_two_sizes(lab, "100k and 1M children of one parent", 100_000, children)
    _at_two_sizes(lab, "100k and 1M watches", 100_000, watches)
    _at_two_sizes(lab, "1,000 and 10,000 connections", 1000, connections)


def _at_two_sizes(
    lab: Lab,
    label: str,
    count: int,
    work: Callable[[Server, int], list[float]],
    more: Sequence[tuple[str, str]] = (),
) -> None:
    def measure(column: str) -> list[float]:
        with lab.temporary("zkd") as server:
            server.start()
            return work(server, count * {"1x": 1, "10x": 10}[column])

    figures = [("time", "µs"), ("memory", "bytes"), *more]
    rows = [Row(f"{label}: {what}", f"{unit} each", growth=GROWTH) for what, unit in figures]
    lab.fill_in(rows, measure, ["1x", "10x"], lab.settings.rounds)


def tools(lab: Lab) -> None:
    """a one-shot get, and the two toolkits on 1M nodes, beside Java's"""

    def race(label: str, times: float, ours: Sequence[object], java: Sequence[object], runs: int = 1) -> None:
        commands: dict[str, Sequence[object]] = {
            "zkd": [lab.settings.zkd, *ours],
            "stock": lab.settings.java(*java),
        }
        lab.fill_in(
            [Row(label, "ms", times)],
            lambda kind: [statistics.median(_ms_to_run(commands[kind]) for _ in range(runs))],
            [kind for kind in lab.kinds if kind in commands],
        )

    get = ["-server", lab.warm("zkd").address, "get", "/small/00000000/00000000"]
    runs = 1 if lab.settings.smoke else 5
    race("one-shot `get` from zkd", 20, ["cli", *get], ["org.apache.zookeeper.ZooKeeperMain", *get], runs)
    with lab.temporary("zkd") as writer, lab.temporary("stock") as reader:
        log, snapshot = _files_of_a_large_tree(writer, reader)
        toolkit = "org.apache.zookeeper.server.persistence.TxnLogToolkit"
        race("dump a log of 1M creates", 5, ["txnlog", log], [toolkit, log])
        toolkit = "org.apache.zookeeper.server.SnapshotFormatter"
        race("dump a snapshot of 1M nodes", 5, ["snapshot", snapshot], [toolkit, snapshot])


def _files_of_a_large_tree(writer: Server, reader: Server) -> tuple[Path, Path]:
    """zkd writes the log in one piece. ZooKeeper starts on it, and so writes the snapshot."""
    writer.config |= {"snapCount": 100_000_000, "snapSizeLimitInKb": 100_000_000}
    writer.start()
    writer.bench(f"fill {LARGE_TREE} --keep")
    writer.kill()
    (log,) = writer.files("log")
    reader.config["dataDir"] = writer.config["dataDir"]
    reader.start()
    reader.kill()
    return log, writer.files("snapshot")[-1]


def _ms_to_run(command: Sequence[object]) -> float:
    began = time.monotonic()
    output_of(command, stdout=subprocess.DEVNULL)
    return (time.monotonic() - began) * 1000
