"""The sections on how much a server gets done, and how long its clients wait."""

import sys
from functools import partial
from pathlib import Path

from lab import LARGE_TREE, SMALL_TREE, Lab, ms
from results import Row
from servers import CLASS_PATH, Failure, Server, output_of

HERE = Path(__file__).resolve().parent
SMALL = f"{SMALL_TREE} --reuse"


def shape(connections: int, depth: int) -> str:
    return f"--connections {connections} --depth {depth}"


def throughput(lab: Lab) -> None:
    """reads and writes, pipelined and not"""
    rate = partial(lab.rate, lab.warm)
    rate("getData 16 × 64", f"get {SMALL} {shape(16, 64)}", 25)
    rate("setData 16 × 64", f"set {SMALL} {shape(16, 64)}", 10)
    rate("2 reads to 1 write, 1 KiB, 32 × 16", f"mixed --nodes 10000 --size 1024 {shape(32, 16)}", 5)
    rate("getData 200 × 1", f"get {SMALL} {shape(200, 1)}", 2.3)
    rate("setData 200 × 1", f"set {SMALL} {shape(200, 1)}", 2.3)
    rate("getData 1 × 1", f"get {SMALL} {shape(1, 1)}", 2.5)
    rate("setData 1 × 1", f"set {SMALL} {shape(1, 1)}", 1.25)


def operations(lab: Lab) -> None:
    """every other operation, small and large, and TLS"""
    rate = partial(lab.rate, lab.warm)
    events, sessions = partial(rate, unit="events/s"), partial(rate, unit="sessions/s")
    rate("exists 16 × 64", f"exists {SMALL}")
    lab.rate(lab.large, "getData 16 × 64 on 1M nodes", f"get {LARGE_TREE} --reuse")
    rate("getData under an ACL 16 × 64", "acl --nodes 10000")
    rate("create and delete ephemerals 16 × 64", "ephemerals --nodes 10000", 5)
    rate("multi of 10 setData 16 × 16", f"multi {SMALL} --batch 10 {shape(16, 16)}", 4)
    rate("multi of 1,000 setData 4 × 2", f"multi {SMALL} --batch 1000 {shape(4, 2)}", 4)
    rate("list 10 children 16 × 64", "children --nodes 10000 --children 10", 4)
    rate("list 10,000 children 4 × 4", f"children --nodes 10000 --children 10000 {shape(4, 4)}", 4)
    rate("getData 500 KB 4 × 4", f"get --nodes 50 --size 500000 {shape(4, 4)}", 2)
    rate("setData 500 KB 4 × 4", f"set --nodes 50 --size 500000 {shape(4, 4)}", 2)
    events("watch fan-out to 500 connections", f"fanout {SMALL} --connections 500", 1.5)
    events("recursive watches of 50 connections", f"recursive {SMALL} {shape(50, 64)}")
    sessions("open and close a session, 16 at a time", "sessions", 1.5)
    sessions("a session that restores 10 watches", f"set-watches {SMALL} --batch 10")
    sessions("a session that restores 5,000 watches", f"set-watches {SMALL} --batch 5000 --connections 4")
    _expiry(lab, "expiry of 1,000 sessions, 20 ephemerals each", "--connections 1000 --nodes 20000")
    _expiry(lab, "expiry of 1 session with 10,000 ephemerals", "--connections 1 --nodes 10000")
    lab.rate(lab.tls, "getData over TLS 16 × 64", f"get {SMALL}", 5)
    lab.rate(lab.tls, "setData over TLS 16 × 64", f"set {SMALL}", 5)


def _expiry(lab: Lab, label: str, options: str) -> None:
    rows, load = [Row(label, "ms", 1)], f"expiry {options}"
    lab.compare(lab.warm, rows, lambda server: [ms(server.bench(load), "max")])


def tails(lab: Lab) -> None:
    """p99.9 at half of ZooKeeper's maximum; the worst wait during growth and snapshots"""
    lab.fill_in(
        [Row("worst wait while growing to 1M nodes, 16 × 64", "ms", at_most=20)],
        lambda kind: [ms(lab.fills[lab.large(kind).kind], "max")],
    )
    row = Row("worst wait during a snapshot of 1M nodes, setData 16 × 16", "ms", at_most=20)
    lab.compare(lab.large, [row], _worst_wait_during_a_snapshot)
    _open_loop(lab, "getData", "get")
    _open_loop(lab, "setData", "set")


def _open_loop(lab: Lab, label: str, workload: str) -> None:
    stock = lab.warm("stock")
    rate = round(stock.timed(f"{workload} {SMALL}")["per_second"] / 2)
    stock.settle()

    def measure(server: Server) -> list[float]:
        result = server.timed(f"{workload} {SMALL} --rate {rate}", stretch=2)
        return [ms(result, "p50"), ms(result, "p99.9")]

    rows = [Row(f"{label} at {rate:,}/s, p50", "ms"), Row(f"{label} at {rate:,}/s, p99.9", "ms", 2)]
    lab.compare(lab.warm, rows, measure, lab.settings.rounds)


def _worst_wait_during_a_snapshot(server: Server) -> list[float]:
    """Writes with no pause for warming up, so that no snapshot goes unmeasured, until a new one is there."""
    load = f"set {LARGE_TREE} --reuse {shape(16, 16)}"
    if server.kind != "zkd":
        server.timed(load)
        server.settle()
    before, worst = server.files("snapshot"), 0.0
    for _ in range(10):
        worst = max(
            worst, ms(server.bench(f"{load} --warmup 0 --duration {3 * server.settings.duration}"), "max")
        )
        if set(server.files("snapshot")) - set(before):
            return [worst]
    raise Failure("the server took no snapshot")


def handshakes(lab: Lab) -> None:
    """500 TLS handshakes at once, beside established sessions"""

    def measure(server: Server) -> list[float]:
        storm = "storm --connections 50 --batch 500"
        server.bench(storm)  # To warm up.
        # This fails if one of the established sessions expires.
        result = server.bench(f"{storm} --session-timeout 4000")
        return [result["per_second"], result["established_latency_us"]["max"] / 1000]

    rows = [
        Row("500 TLS handshakes at once", "handshakes/s", 1),
        Row("worst wait of 50 established sessions meanwhile (timeout 4 s)", "ms", 1),
    ]
    lab.compare(lab.tls, rows, measure)


def clients(lab: Lab) -> None:
    """through the Java client and kazoo"""
    settings = lab.settings
    _client(lab, "kazoo", [sys.executable, str(HERE / "kazoo_load.py")])
    output_of(["javac", "-proc:none", "-cp", CLASS_PATH, "-d", settings.scratch, HERE / "JavaLoad.java"])
    _client(lab, "Java client", settings.java("JavaLoad", classes=str(settings.scratch)))


def _client(lab: Lab, name: str, command: list[str]) -> None:
    def measure(server: Server) -> list[float]:
        # Here the client needs the warm-up, whichever the server.
        times = [lab.settings.warmup / 2, lab.settings.duration]
        return [float(line) for line in output_of([*command, server.address, "/small", *times]).split()]

    rows = [
        Row(f"{name}: {op} 1 × {depth}", "requests/s", 1)
        for depth in (64, 1)
        for op in ("getData", "setData")
    ]
    lab.compare(lab.warm, rows, measure, lab.settings.rounds)
