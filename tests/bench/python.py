"""The CPU time that heaptrend, memray and tracemalloc add to Python. PYTHON chooses the interpreter."""
import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Dict, List, Type

from harness import PROFILERS, ROUNDS, Profiler, heading, row, wanted
from programs import AGE, Interpreter, Server, Service, load, percent

PYTHON = os.environ.get("PYTHON", "/usr/bin/python3")
BUSY = str(Path(__file__).resolve().parents[1] / "programs/python/busy.py")
PROFILERS.update(
    bare=Profiler([PYTHON]),
    heaptrend=Profiler([*PROFILERS["heaptrend"].prefix, PYTHON]),
    memray=Profiler([PYTHON, "-m", "memray", "run", "--quiet", "--trace-python-allocators", "-o", "trace"]),
    tracemalloc=Profiler([PYTHON, "-X", "tracemalloc"]))


class Allocating(Interpreter):
    title = "A loop that allocates"
    limit = 5
    command = [BUSY, "allocate"]
    script = "\n"


class Flask(Server):
    title = "Flask under wrk"
    limit = 1

    def command(self) -> List[str]:
        return [BUSY, "serve", str(self.port)]

    def begin_load(self) -> None:
        self.start_client(["wrk", "-t1", "-c2", "-d10", f"http://127.0.0.1:{self.port}/"])

    def end_load(self) -> float:
        return int(re.findall(r"(\d+) requests in", self.client.wait().output)[0])

    def stop(self) -> None:
        self.job.process.terminate()
        self.job.process.wait()


def compare(kind: Type[Service], rivals: List[str]) -> None:
    with ExitStack() as stack:
        def start(name: str, label: object) -> Dict[str, Service]:
            services = {each: kind(f"{kind.__name__}-{each}-{label}", each) for each in ["bare", name]}
            for service in services.values():
                stack.callback(service.stop)
            return services

        groups, young = [], []
        for number in range(ROUNDS):
            groups.append(start("heaptrend", number))
            young.append(load(groups[-1], from_start=True))
        ripe = time.time() + AGE
        theirs = {name: percent(name, "bare", [load(start(name, name), from_start=False)]) for name in rivals}
        time.sleep(max(ripe - time.time(), 0))
        ours = percent("heaptrend", "bare", [load(group, from_start=False) for group in groups])
        row(f"{kind.title}, after {AGE} s, added CPU", "%", ours, "limit", [kind.limit], 1)
        for name in rivals:
            row("", "%", ours, name, theirs[name], None)
        row(f"{kind.title}, its first seconds", "%", percent("heaptrend", "bare", young), "limit", [kind.limit], 1)


def main() -> None:
    has_memray = subprocess.run([PYTHON, "-c", "import memray"], stderr=subprocess.DEVNULL).returncode == 0
    rivals = ["memray", "tracemalloc"] if has_memray else ["tracemalloc"]
    heading()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for kind in Allocating, Flask:
            if wanted(kind.title):
                compare(kind, rivals)


main()
