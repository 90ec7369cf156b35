"""The section on how quickly a busy server tells of itself."""

import statistics
import time

from lab import LARGE_TREE, Lab, ms
from results import Row
from servers import Result, Server

QUICK_WORDS = ["ruok", "srvr", "mntr"]
LONG_WORDS = ["cons", "dump", "wchp"]


def admin(lab: Lab) -> None:
    """four-letter words and admin commands with 1M nodes, 100,000 watches and 5,000 connections"""

    def measure(server: Server) -> list[float]:
        watches = LARGE_TREE.replace("1000000", "100000")
        # Leaving this fails if the looping commands cost one of the sessions its life.
        with server.holding(f"watches {watches} --reuse --connections 5000 --depth 20"):
            asked = {w: _ask(server, w) for w in QUICK_WORDS + LONG_WORDS}
            words = [ms(asked[w], "p99") for w in QUICK_WORDS] + [ms(asked[w], "p50") for w in LONG_WORDS]
            return words + [_median_ms(server, f"/commands/{name}") for name in QUICK_WORDS + LONG_WORDS]

    rows = [Row(f"`{word}`, p99", "ms", at_most=5) for word in QUICK_WORDS]
    rows += [Row(f"`{word}`, median", "ms", 1) for word in LONG_WORDS]
    rows += [Row(f"`/commands/{name}`, median", "ms", 1) for name in QUICK_WORDS + LONG_WORDS]
    lab.compare(lab.large, rows, measure, lab.settings.rounds)


def _ask(server: Server, word: str) -> Result:
    return server.bench(
        f"word --word {word} --warmup {server.settings.warmup / 4} --duration {server.settings.duration / 2}"
    )


def _median_ms(server: Server, path: str) -> float:
    """Of the later half of the answers, the earlier being the warm-up."""
    times: list[float] = []
    end = time.monotonic() + server.settings.duration / 2
    while len(times) < 4 or time.monotonic() < end:
        began = time.monotonic()
        server.get(path)
        times.append((time.monotonic() - began) * 1000)
    return statistics.median(times[len(times) // 2 :])
