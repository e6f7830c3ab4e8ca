"""Runs rivals side by side, and prints each comparison as a row of one table."""
import os
import re
import shutil
import signal
import statistics
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Callable, Dict, List, Optional, Sequence, Union

ROUNDS = int(os.environ.get("ROUNDS", "5"))
BUILD = Path(os.environ.get("BUILD", "build")).resolve()
HEAPTREND = str(BUILD / "bin/heaptrend")
os.environ["PATH"] = f"{BUILD}/servers/bin:{os.environ['PATH']}:/usr/sbin"
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
JEMALLOC_PROF = {**JEMALLOC, "MALLOC_CONF": "prof:true"}
CORES = sorted(os.sched_getaffinity(0))


@dataclass
class Profiler:
    """How to start a program under it."""

    prefix: List[str] = field(default_factory=list)
    environment: Dict[str, str] = field(default_factory=dict)


PROFILERS = {
    "bare": Profiler(),
    "heaptrend": Profiler([HEAPTREND, "run", "-o", "run.ht", "--"]),
    "jemalloc": Profiler([], JEMALLOC),
    "prof": Profiler([], JEMALLOC_PROF),
    "heaptrack": Profiler(["heaptrack", "-o", "trace"]),
}


@dataclass
class Usage:
    seconds: float  # of CPU, with all descendants'
    peak_bytes: int
    output: str


class Job:
    """A process in a fresh folder of its own, named `folder`."""

    def __init__(self, folder: str, command: Sequence[str], profiler: Profiler = Profiler(),
                 core: Optional[int] = None, stdin: Union[int, IO[str]] = subprocess.DEVNULL) -> None:
        self.folder = Path(folder).resolve()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        self.command = [*profiler.prefix, *command]
        pinned = [] if core is None else ["taskset", "-c", str(core)]
        settings = [f"{name}={value}" for name, value in profiler.environment.items()]
        with open(self.folder / "out", "w") as out, open(self.folder / "err", "w") as err:
            self.process = subprocess.Popen([*pinned, "env", *settings, *self.command], cwd=self.folder,
                                            stdin=stdin, stdout=out, stderr=err)

    def seconds(self) -> float:
        """CPU time so far, with that of its living descendants."""
        def of(pid: str) -> int:
            return sum(int((task / "schedstat").read_text().split()[0]) + sum(map(of, (task / "children").read_text().split()))
                       for task in Path(f"/proc/{pid}/task").iterdir())
        return of(str(self.process.pid)) / 1e9

    def wait(self) -> Usage:
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        if self.process.returncode not in (0, -signal.SIGTERM):
            raise RuntimeError(f"{self.command} failed: {(self.folder / 'err').read_text()[-500:]}")
        return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024,
                     (self.folder / "out").read_text(errors="replace"))


def run(command: Sequence[str], stdin: Union[int, IO[str]] = subprocess.DEVNULL) -> Usage:
    return Job("job", command, stdin=stdin).wait()


def together(names: Sequence[str], start: Callable[[str], Job]) -> Dict[str, Usage]:
    """Jobs that take turns on one core meet the same noise, so their CPU times compare closely."""
    jobs = {name: start(name) for name in names}
    return {name: job.wait() for name, job in jobs.items()}


def wanted(work: str) -> bool:
    return re.search(os.environ.get("ONLY", ""), work) is not None


def heading() -> None:
    print(f"Medians of {ROUNDS} rounds, and the range of the rounds' ratios.\n")
    print("| Work | heaptrend | Against | Ratio | Range | Target | |\n|---|---|---|---|---|---|---|")


def row(work: str, unit: str, ours: Sequence[float], against: str, theirs: Sequence[float],
        target: Optional[float]) -> None:
    """A single figure of theirs stands for every round."""
    def say(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    ratios = [mine / (theirs[i % len(theirs)] or 1e-9) for i, mine in enumerate(ours)]
    ratio = statistics.median(ratios)
    met = target is not None and ratio <= target and statistics.median(theirs) > 0
    verdict = "" if target is None else "ok" if met else "MISS"
    spread = f"{min(ratios):.2g} to {max(ratios):.2g}" if len(ratios) > 1 else ""
    print(f"| {work} | {say(statistics.median(ours))} {unit} | {against} {say(statistics.median(theirs))} "
          f"| {ratio:.2g} | {spread} | {target or ''} | {verdict} |", flush=True)
