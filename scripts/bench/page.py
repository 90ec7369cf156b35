"""The section on what an open status page costs a server's clients.

From one second to the next, snapshots and the host move throughput by far more than the page does. So one
load runs on, and the page is open in one of each pair of short turns, where both meet the same conditions.
"""

import math
import random
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from lab import LARGE_TREE, Lab
from results import Row
from servers import Failure, Server

TURN_SECONDS = 0.25
ROUND_SECONDS = 80


class Turn(NamedTuple):
    replies: int
    seconds: float


class Pair(NamedTuple):
    closed: Turn
    open: Turn

    def replies_lost(self) -> float:
        return self.closed.replies * self.open.seconds / self.closed.seconds - self.open.replies


def page(lab: Lab) -> None:
    """zkd alone: the throughput lost to an open status page, with 1M nodes"""
    rows = [
        Row("2 reads to 1 write on 1M nodes, 16 × 64, page closed", "requests/s"),
        Row("lost to an open page", "%"),
        Row("at most, with 97.5% confidence", "%", at_most=5),
    ]

    def measure(kind: str) -> list[float]:
        pairs = [pair for _ in range(lab.settings.rounds) for pair in _round(lab.large(kind))]
        rate = statistics.mean(pair.closed.replies / pair.closed.seconds for pair in pairs)
        losses = [100 * pair.replies_lost() / (rate * TURN_SECONDS) for pair in pairs]
        loss, error = statistics.mean(losses), statistics.stdev(losses) / math.sqrt(len(losses))
        return [rate, loss, loss + statistics.NormalDist().inv_cdf(0.975) * error]

    lab.fill_in(rows, measure, ["zkd"])


def _round(server: Server) -> list[Pair]:
    polls = _polls(server)
    pairs: list[Pair] = []
    seconds = 1 if server.settings.smoke else ROUND_SECONDS
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(server.bench, f"mixed {LARGE_TREE} --reuse --warmup 0 --duration {seconds}")
        time.sleep(server.settings.warmup)
        while len(pairs) < 3 or not load.done():
            requests = {"closed": [], "open": [path for path, n in polls.items() if len(pairs) % n == 0]}
            # In random order, so that nothing periodic falls on one side.
            order = random.sample(Pair._fields, 2)
            pairs.append(Pair(**{state: _turn(server, requests[state]) for state in order}))
    load.result()
    server.settle()
    # The load ended during the last.
    return pairs[:-1]


def _polls(server: Server) -> dict[str, int]:
    """What a visible tab asks for and once in how many turns, going by the page's own script."""
    polls = re.findall(r'name: "(\w+)", intervalMs: (\d+)', server.get("/page/main.js").decode())
    if not polls:
        raise Failure("the page's script names no polls")
    return {f"/page/{name}.json": round(int(ms) / 1000 / TURN_SECONDS) for name, ms in polls}


def _turn(server: Server, paths: list[str]) -> Turn:
    sent, began = server.packets_sent(), time.monotonic()
    for path in paths:
        server.get(path)
    time.sleep(max(0, began + TURN_SECONDS - time.monotonic()))
    # A walk of the tree is charged whole to the turn that asked for it. The server's rest between walks also
    # passes in closed turns, so the page is charged for twice as many as it would cause.
    while server.has_thread("PageSurvey"):
        time.sleep(0.01)
    return Turn(server.packets_sent() - sent, time.monotonic() - began)
