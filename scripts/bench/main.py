"""Measures zkd beside Debian's ZooKeeper, stock and tuned: on loopback, fsync on, one under load at a time.

Prints Markdown, and writes that, JSON and a chart to the output directory. Exits with 1 if a measurement
could not be taken; a missed target is only marked.
"""

import argparse
import dataclasses
import json
import os
import platform
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

import render
from lab import Lab
from monitoring import admin
from page import page
from results import Section
from servers import Settings, output_of
from size import footprint, scale, tools
from speed import clients, handshakes, operations, tails, throughput

SECTIONS = {
    s.__name__: s
    for s in (throughput, footprint, operations, tails, admin, page, handshakes, clients, scale, tools)
}
KINDS = ["zkd", "stock", "tuned"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench.sh",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:<12}{run.__doc__}" for name, run in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, out = parser.add_argument, Path(__file__).resolve().parents[2] / "target/bench"
    add("sections", nargs="*", metavar="SECTION", help="default: all")
    add("--duration", type=float, metavar="SECONDS", help="of each measurement (default: 2)")
    add("--warmup", type=float, metavar="SECONDS", help="of Java, before each measurement (default: 2)")
    add("--rounds", type=int, metavar="N", help="of each measurement that is repeated (default: 3)")
    add("--servers", default=",".join(KINDS), metavar="LIST", help="default: %(default)s")
    add(
        "--out",
        type=Path,
        default=out,
        metavar="DIR",
        help="for the results and, meanwhile, the servers' data",
    )
    add("--smoke", action="store_true", help="tiny sizes and times, only to see that every step runs")
    arguments = parser.parse_args()
    arguments.servers = arguments.servers.split(",")
    for given, known in ((arguments.sections, list(SECTIONS)), (arguments.servers, KINDS)):
        for name in set(given) - set(known):
            parser.error(f"{name!r} is not one of {', '.join(known)}")
    for name in ("duration", "warmup"):
        if getattr(arguments, name) is None:
            setattr(arguments, name, 0.05 if arguments.smoke else 2.0)
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.smoke else 3
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def describe(settings: Settings) -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next(
        (line.split(":")[1].strip() for line in cpuinfo if line.startswith("model name")), platform.machine()
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    disk = output_of(["df", "--output=fstype", settings.scratch]).split()[-1]
    zookeeper = output_of(["dpkg-query", "-W", "-f", "${Version}", "zookeeper"])
    return (
        "**A smoke test: the sizes are not those named, and the figures mean nothing.** "
        * settings.smoke
        + f"{len(os.sched_getaffinity(0))} cores of {cpu}, shared with the load; {memory:.0f} GiB; {disk}. "
        f"{output_of([settings.zkd, 'version']).split(' (')[0]}, ZooKeeper {zookeeper} "
        f"on {output_of(['java', '--version']).splitlines()[0]}. "
        f"Measurements of {settings.duration:g} s, Java's each after {settings.warmup:g} s of warm-up. "
        f"Rounds of each timed load: {settings.rounds}."
    )


def save(out: Path, conditions: str, sections: list[Section]) -> None:
    (out / "results.md").write_text("\n".join([f"{conditions}\n", *map(render.markdown, sections)]))
    facts = {"conditions": conditions, "sections": [dataclasses.asdict(section) for section in sections]}
    (out / "results.json").write_text(json.dumps(facts, indent=2, ensure_ascii=False) + "\n")
    for section in sections:
        if section.name == "throughput":
            (out / "throughput.svg").write_text(render.chart(section.rows))


def run_section(lab: Lab, name: str) -> Section:
    print(f"== {name}", file=sys.stderr)
    lab.section, began = Section(name), time.monotonic()
    try:
        SECTIONS[name](lab)
    except Exception as error:
        lab.section.failure = f"{type(error).__name__}: {error}"
    lab.section.seconds = round(time.monotonic() - began, 1)
    return lab.section


def main() -> int:
    arguments = parse_arguments()
    # So that the servers are ended and their data removed, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    out = arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    sections: list[Section] = []
    # Not under /tmp, which may be memory, where fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix="data-", dir=out) as scratch:
        settings = Settings(
            os.environ["ZKD_BIN"],
            Path(scratch),
            arguments.duration,
            arguments.warmup,
            arguments.rounds,
            arguments.smoke,
        )
        lab, conditions = Lab(settings, arguments.servers), describe(settings)
        print(f"{conditions}\n", flush=True)
        try:
            for name in SECTIONS:
                if name in (arguments.sections or SECTIONS):
                    sections.append(run_section(lab, name))
                    print(render.markdown(sections[-1]), flush=True)
                    save(out, conditions, sections)
        except KeyboardInterrupt:
            return 130
        finally:
            lab.close()
    print(f"The results are in {out}", file=sys.stderr)
    return int(any(section.failures() for section in sections))


if __name__ == "__main__":
    sys.exit(main())
