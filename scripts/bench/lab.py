"""The servers that the sections share, and taking one measurement on each in turn."""

import contextlib
import shutil
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from results import Row, Section, figure
from servers import Result, Server, Settings, output_of

# The nodes that stay on the servers, as options of `zkd bench`.
SMALL_TREE = "--root /small --nodes 10000"
LARGE_TREE = "--root /large --nodes 1000000"

# Gives the server of a kind, and starts it if need be.
Source = Callable[[str], Server]


class Lab:
    def __init__(self, settings: Settings, kinds: Sequence[str]) -> None:
        self.settings, self.kinds = settings, kinds
        self.section = Section("")
        # What was seen while each `large` server was being filled.
        self.fills: dict[str, Result] = {}
        self._servers: list[Server] = []
        self._shared: dict[tuple[str, str], Server] = {}

    def new_server(self, kind: str, pem: Path | None = None) -> Server:
        """Not yet started."""
        self._servers.append(
            Server(kind, self.settings.scratch / f"{len(self._servers)}", self.settings, pem)
        )
        return self._servers[-1]

    @contextlib.contextmanager
    def temporary(self, kind: str) -> Iterator[Server]:
        server = self.new_server(kind)
        try:
            yield server
        finally:
            server.kill()
            shutil.rmtree(server.directory, ignore_errors=True)

    def close(self) -> None:
        for server in self._servers:
            server.kill()

    def warm(self, kind: str) -> Server:
        """A server that holds SMALL_TREE and has been under load."""
        return self._share("warm", kind, self._warm_up)

    def tls(self, kind: str) -> Server:
        """Likewise, with every connection in TLS and certificates on both sides."""
        return self._share("tls", kind, self._warm_up, self._pem)

    def large(self, kind: str) -> Server:
        """A server that holds LARGE_TREE."""
        return self._share("large", kind, self._fill)

    def _share(
        self, use: str, kind: str, prepare: Callable[[Server], None], pem: Path | None = None
    ) -> Server:
        known = self._shared.get((use, kind))
        if known and known.process and known.process.poll() is None:
            return known
        server = self.new_server(kind, pem)
        try:
            server.start()
            prepare(server)
            server.settle()
        except BaseException:
            server.kill()
            raise
        self._shared[use, kind] = server
        return server

    def _warm_up(self, server: Server) -> None:
        server.bench(f"fill {SMALL_TREE} --keep")
        if server.kind != "zkd":
            server.timed(f"mixed {SMALL_TREE} --reuse", stretch=3)

    def _fill(self, server: Server) -> None:
        fill = server.bench(f"fill {LARGE_TREE} --keep")
        server.settle()
        self.fills[server.kind] = fill | {"peak": server.peak_memory_mib(), "written": server.written_mib()}

    @cached_property
    def _pem(self) -> Path:
        key, trust, pem = (self.settings.scratch / f"{name}.pem" for name in ("key", "trust", "both"))
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
        output_of([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", trust])
        pem.write_text(key.read_text() + trust.read_text())
        return pem

    def fill_in(
        self,
        rows: Sequence[Row],
        measure: Callable[[str], Sequence[float]],
        columns: Sequence[str] = (),
        rounds: int = 1,
    ) -> None:
        """Adds rows to the section. `measure` gives the figures of one column; a failure costs only those.

        The columns take turns in each round, so that a drift of the machine falls on all alike.
        """
        self.section.rows += rows
        for _ in range(rounds):
            for column in columns or self.kinds:
                try:
                    for row, value in zip(rows, measure(column), strict=True):
                        row.samples.setdefault(column, []).append(float(value))
                        print(f"  {row.label}, {column}: {figure(value)} {row.unit}", file=sys.stderr)
                except Exception as error:
                    print(f"  {rows[0].label}, {column}: FAILED: {error}", file=sys.stderr)
                    for row in rows:
                        row.failures[column] = str(error)
        for row in rows:
            whole = {column: samples for column, samples in row.samples.items() if column not in row.failures}
            row.values = {column: statistics.median(samples) for column, samples in whole.items()}

    def compare(
        self,
        source: Source,
        rows: Sequence[Row],
        measure: Callable[[Server], Sequence[float]],
        rounds: int = 1,
    ) -> None:
        """Likewise, on shared servers: one at a time, each left to come to rest."""

        def in_turn(kind: str) -> Sequence[float]:
            server = source(kind)
            try:
                return measure(server)
            finally:
                server.settle()

        self.fill_in(rows, in_turn, rounds=rounds)

    def rate(
        self, source: Source, label: str, options: str, times: float = 1, unit: str = "requests/s"
    ) -> None:
        """Compares the throughput of a timed workload."""
        rows = [Row(label, unit, times)]
        self.compare(source, rows, lambda server: [server.timed(options)["per_second"]], self.settings.rounds)


def ms(result: Result, percentile: str) -> float:
    return float(result["latency_us"][percentile]) / 1000
