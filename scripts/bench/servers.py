"""The servers under test, and `zkd bench` aimed at them."""

import contextlib
import http.client
import json
import os
import re
import socket
import struct
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
# How long any one step may take, in seconds. Only a failure waits this long.
PATIENCE = 300

# The manifest of Debian's zookeeper.jar leaves out logging, the admin server's servlets and Netty's TLS.
JARS = "zookeeper slf4j-simple servlet-api netty-codec netty-resolver netty-tcnative"
JARS += " netty-transport-native-unix-common"
CLASS_PATH = ":".join(f"/usr/share/java/{jar}.jar" for jar in JARS.split())
NETTY = "org.apache.zookeeper.server.NettyServerCnxnFactory"
JVM_FLAGS = {
    # What zkServer.sh passes.
    "stock": ["-Xmx1000m"],
    "tuned": ["-Xmx4g", "-XX:+UseParallelGC", "-Dzookeeper.globalOutstandingLimit=10000"],
}

# A smoke test only shows that every step runs, so it keeps Java small and caps the options of `zkd bench`.
SMOKE_JVM_FLAGS = ["-Xmx256m", "-XX:TieredStopAtLevel=1"]
SMOKE_CAPS = {"nodes": 2000, "children": 1000, "connections": 10, "batch": 10, "depth": 4, "size": 2000}

# What `zkd bench --json` prints.
Result = dict[str, Any]


class Failure(Exception):
    """A measurement could not be taken."""


@dataclass(frozen=True)
class Settings:
    zkd: str
    scratch: Path
    duration: float
    warmup: float
    rounds: int
    smoke: bool

    def java(self, *arguments: object, flags: Sequence[str] = (), classes: str = "") -> list[str]:
        class_path = f"{CLASS_PATH}:{classes}" if classes else CLASS_PATH
        small = SMOKE_JVM_FLAGS if self.smoke else []
        return ["java", *flags, *small, "-cp", class_path, *map(str, arguments)]


def output_of(command: Sequence[object], stdout: int = subprocess.PIPE) -> str:
    """Runs a program, which must succeed."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=PATIENCE
    )
    if done.returncode != 0:
        raise Failure(f"{Path(words[0]).name} exited with {done.returncode}: {done.stderr.strip()[-300:]}")
    return done.stdout


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class Server:
    """zkd, or ZooKeeper if `kind` is stock or tuned. `pem` is a key and its certificate, and turns TLS on."""

    def __init__(self, kind: str, directory: Path, settings: Settings, pem: Path | None = None) -> None:
        self.kind, self.directory, self.settings, self.pem = kind, directory, settings, pem
        self.port, self.tls_port, self.admin_port = free_ports(3)
        self.process: subprocess.Popen[bytes] | None = None
        # fsync is on, as it is by default. These lines only let the workloads in.
        self.config: dict[str, object] = {
            "dataDir": directory / "data",
            "clientPort": self.port,
            "clientPortAddress": HOST,
            "admin.serverPort": self.admin_port,
            "admin.serverAddress": HOST,
            "maxClientCnxns": 0,
            "minSessionTimeout": 100,
            "4lw.commands.whitelist": "*",
        }
        # ZooKeeper has TLS only with Netty.
        if kind == "tuned" or pem:
            self.config["serverCnxnFactory"] = NETTY
        if pem:
            self.config |= {"secureClientPort": self.tls_port, "secureClientPortAddress": HOST}
            self.config |= {"ssl.keyStore.location": pem, "ssl.trustStore.location": pem.with_stem("trust")}
        if settings.smoke:
            self.config["snapCount"] = 1000

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def pid(self) -> int:
        if self.process is None or self.process.poll() is not None:
            log = (self.directory / "log").read_text(errors="replace")
            raise Failure(f"the server is not running; its log ends: {log[-300:]}")
        return self.process.pid

    def start(self) -> float:
        """Returns the seconds until the first session is granted."""
        self.directory.mkdir(exist_ok=True)
        config = self.directory / "zoo.cfg"
        config.write_text("".join(f"{key}={value}\n" for key, value in self.config.items()))
        if self.kind == "zkd":
            command = [self.settings.zkd, "serve", str(config)]
        else:
            main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
            command = self.settings.java(main, config, flags=JVM_FLAGS[self.kind])
        began = time.monotonic()
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        while self.pid and not self._grants_a_session():
            if time.monotonic() - began > PATIENCE:
                raise Failure("the server did not start")
            time.sleep(0.001)
        return time.monotonic() - began

    def _grants_a_session(self) -> bool:
        connect = struct.pack(">iiqiqi16x", 44, 0, 0, 30_000, 0, 16)
        close_session = struct.pack(">iii", 8, 1, -11)
        # ZooKeeper may never answer a connection that came while it was starting, so none waits for long.
        with contextlib.suppress(OSError), socket.create_connection((HOST, self.port), 0.25) as connection:
            connection.sendall(connect)
            if connection.recv(64):
                connection.sendall(close_session)
                return True
        return False

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def get(self, path: str) -> bytes:
        """From the admin port."""
        connection = http.client.HTTPConnection(HOST, self.admin_port, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request("GET", path)
            response = connection.getresponse()
            body = response.read()
        if response.status != 200 or (path.startswith("/commands/") and b'"error" : null' not in body):
            raise Failure(f"{path} answered {response.status}: {body[:200]!r}")
        return body

    def packets_sent(self) -> int:
        with socket.create_connection((HOST, self.port), PATIENCE) as connection:
            connection.sendall(b"srvr")
            answer = connection.makefile().read()
        if not (sent := re.search(r"^Sent: (\d+)$", answer, re.MULTILINE)):
            raise Failure(f"srvr answered {answer[:200]!r}")
        return int(sent[1])

    def cpu_seconds(self) -> float:
        # The clock that clock_getcpuclockid(3) gives on Linux. /proc counts in steps of 10 ms.
        return time.clock_gettime(~self.pid << 3 | 2)

    def _proc(self, file: str, key: str) -> int:
        lines = Path(f"/proc/{self.pid}/{file}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))

    def has_thread(self, name: str) -> bool:
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            # It may have ended since it was listed.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if (thread / "comm").read_text().strip() == name:
                    return True
        return False

    def memory_mib(self) -> float:
        return self._proc("status", "VmRSS") / 1024

    def anonymous_memory_mib(self) -> float:
        return self._proc("status", "RssAnon") / 1024

    def peak_memory_mib(self) -> float:
        return self._proc("status", "VmHWM") / 1024

    def written_mib(self) -> float:
        return self._proc("io", "write_bytes") / 2**20

    def files(self, prefix: str) -> list[Path]:
        """Its logs or snapshots, oldest first."""
        files = (self.directory / "data/version-2").glob(f"{prefix}.*")
        whole = [file for file in files if not file.suffix.strip(".0123456789abcdef") and file.stem == prefix]
        return sorted(whole, key=lambda file: int(file.suffix[1:], 16))

    def settle(self) -> None:
        """Waits out snapshots, collections and write-back, which would hinder the next server's turn."""
        if self.settings.smoke:
            return
        for _ in range(200):
            before = self.cpu_seconds()
            time.sleep(0.1)
            if self.cpu_seconds() - before < 0.01:
                break
        os.sync()

    def bench_command(self, options: str) -> list[str]:
        words = options.split()
        if self.settings.smoke:
            for name, cap in SMOKE_CAPS.items():
                if f"--{name}" in words:
                    at = words.index(f"--{name}") + 1
                    words[at] = str(min(int(words[at]), cap))
        if self.pem:
            words += ["--tls", f"-Dzookeeper.ssl.keyStore.location={self.pem}"]
            words += [f"-Dzookeeper.ssl.trustStore.location={self.pem.with_stem('trust')}"]
        address = f"{HOST}:{self.tls_port}" if self.pem else self.address
        return [self.settings.zkd, "bench", address, "--json", "--workload", *words]

    def bench(self, options: str) -> Result:
        """`options` begin with the name of a workload."""
        result: Result = json.loads(output_of(self.bench_command(options)))
        return result

    def timed(self, options: str, stretch: float = 1) -> Result:
        """Likewise, for a workload that runs as long as it is told. zkd has no compiler to warm up."""
        warmup = self.settings.warmup / (4 if self.kind == "zkd" else 1)
        return self.bench(f"{options} --warmup {warmup} --duration {self.settings.duration * stretch}")

    @contextlib.contextmanager
    def holding(self, options: str) -> Iterator[Result]:
        """Keeps a workload's sessions and watches for the time being. None of the sessions may be lost."""
        command = self.bench_command(f"{options} --hold")
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as holder:
            try:
                assert holder.stdout
                if line := holder.stdout.readline():
                    yield json.loads(line)
            finally:
                holder.terminate()
                _, errors = holder.communicate(timeout=PATIENCE)
        if holder.returncode != 0:
            raise Failure(errors.strip())
