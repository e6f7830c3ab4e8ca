"""What the commands cost: beside their peers on one run, and as the number of stacks grows."""
import os
import random
import shutil
import time
from pathlib import Path
from typing import List, Sequence

from harness import BUILD, HEAPTREND, JEMALLOC, PROFILERS, ROUNDS, Job, Profiler, row, run, together, wanted

RUN_SECONDS = int(os.environ.get("RUN_SECONDS", "600"))

# About a twentieth of a core, and 40,000 calls of malloc a second.
SERVICE = f"""import ast, inspect, json, sqlite3, textwrap, time
source, database, end = inspect.getsource(textwrap), sqlite3.connect(":memory:"), time.time() + {RUN_SECONDS}
database.execute("create table t(k primary key, v)")
while time.time() < end:
    words = json.loads(json.dumps(ast.dump(ast.parse(source)).split()))
    database.executemany("replace into t values (?, ?)", enumerate(words))
    time.sleep(0.1)"""


def race(work: str, ours: Sequence[str], peer: str, theirs: Sequence[str], target: float) -> None:
    rounds = [(run(ours).seconds, run(theirs).seconds) for _ in range(ROUNDS)]
    row(work, "ms", [1000 * a for a, _ in rounds], peer, [1000 * b for _, b in rounds], target)


def one_run() -> None:
    python = "/usr/bin/python3"
    dumping = Profiler([], {**JEMALLOC, "MALLOC_CONF": "prof:true,lg_prof_interval:27,prof_final:true"})
    rivals = {**PROFILERS, "prof": dumping}
    together(["heaptrend", "heaptrack", "prof"], lambda name: Job(name, [python, "-c", SERVICE], rivals[name]))
    recording, trace = Path("heaptrend/run.ht").resolve(), next(Path("heaptrack").resolve().glob("trace.*"))
    dumps = [str(path) for path in sorted(Path("prof").resolve().glob("*.heap"), key=os.path.getmtime)]
    row(f"recording of {RUN_SECONDS} s", "kB", [recording.stat().st_size / 1e3], "heaptrack", [trace.stat().st_size / 1e3], 0.01)

    half = str(Path("half.ht").resolve())
    run([HEAPTREND, "snapshot", "--at", str(RUN_SECONDS // 2), "-o", half, str(recording)])
    protos = [str(Path(name).resolve()) for name in ("half.pb.gz", "whole.pb.gz")]
    for source, proto in zip([half, str(recording)], protos):
        run([HEAPTREND, "report", "--format", "pprof", "-o", proto, source])
    pprof = str(Path(run(["go", "env", "GOTOOLDIR"]).output.strip()) / "pprof")
    report, diff = [HEAPTREND, "report", str(recording)], [HEAPTREND, "diff", half, str(recording)]
    race("report", report, "heaptrack_print", ["heaptrack_print", str(trace)], 0.1)
    race("", report, "jeprof", ["jeprof", "--text", python, dumps[-1]], 0.5)
    race("", report, "pprof", [pprof, "-top", "-symbolize=none", protos[1]], 0.5)
    race("diff", diff, "heaptrack_print", ["heaptrack_print", str(trace), "--diff", str(trace)], 0.1)
    race("", diff, "jeprof", ["jeprof", "--text", f"--base={dumps[0]}", python, dumps[-1]], 0.5)
    race("", diff, "pprof", [pprof, "-top", "-symbolize=none", "-base", *protos], 0.5)


def naming(binary: str) -> None:
    symbols = [line.split() for line in run(["nm", "-S", "--defined-only", binary]).output.splitlines()]
    functions = [(int(each[0], 16), int(each[1], 16)) for each in symbols if len(each) == 4 and each[2] in "tT"]
    picked = random.Random(1).choices(functions, k=10000)
    Path("addresses").write_text("".join(f"{start + size // 2:#x}\n" for start, size in picked))

    def milliseconds(command: List[str]) -> float:
        with open("addresses") as addresses:
            return 1000 * run(command, addresses).seconds

    # addr2line can take minutes, so the two have one round to show which is the faster.
    peers = [["llvm-symbolizer", "-e", binary], ["addr2line", "-fiC", "-e", binary]]
    peer = min(peers, key=milliseconds)
    rounds = [(milliseconds([str(BUILD / "bench/naming"), binary]), milliseconds(peer)) for _ in range(ROUNDS)]
    row(f"naming 10,000 frames in {Path(binary).name}", "ms", [a for a, _ in rounds], peer[0], [b for _, b in rounds], 0.5)


def scale() -> None:
    """Near-linear is taken as at most fifteen times the cost for ten times the stacks."""
    here = Path.cwd()
    for stacks in 10**4, 10**5, 10**6:
        run([str(BUILD / "bench/stacks"), f"{here}/{stacks}.ht", str(stacks)])
        run([HEAPTREND, "snapshot", "--at", "30m", "-o", f"{here}/{stacks}.half.ht", f"{here}/{stacks}.ht"])
    commands = {"report": "report {0}.ht", "check": "check --max-rate 1GB/min {0}.ht", "diff": "diff {0}.half.ht {0}.ht",
                "snapshot": "snapshot -o copy.ht {0}.ht"}
    commands.update({f"report as {name}": f"report -f {name} -o written {{0}}.ht" for name in ("json", "html", "pprof")})
    for name, words in commands.items():
        def cost(stacks: int, rounds: int) -> List[List[float]]:
            usages = [run([HEAPTREND, *(word.format(here / str(stacks)) for word in words.split())]) for _ in range(rounds)]
            return [[each.seconds for each in usages], [each.peak_bytes / 1e6 for each in usages]]

        small, medium, large = cost(10**4, ROUNDS), cost(10**5, ROUNDS), cost(10**6, 1)
        row(f"{name}, 100,000 stacks", "s", medium[0], "limit", [1], 1)
        row("", "s", medium[0], "10,000 stacks", small[0], 15)
        row(f"{name}, 1,000,000 stacks", "s", large[0], "100,000 stacks", medium[0][:1], 15)
        row("", "MB", large[1], "100,000 stacks", medium[1][:1], 15)


def fleet() -> None:
    hosts = [str(Path(f"host{seed}.ht").resolve()) for seed in range(200)]
    for seed, host in enumerate(hosts):
        run([str(BUILD / "bench/stacks"), host, "2000", str(seed)])
    rounds = [(run([HEAPTREND, "report", *hosts]), run([HEAPTREND, "report", *hosts[:20]])) for _ in range(ROUNDS)]
    row("merging 200 recordings", "s", [a.seconds for a, _ in rounds], "20 recordings", [b.seconds for _, b in rounds], 12)
    row("", "MB", [a.peak_bytes / 1e6 for a, _ in rounds], "20 recordings", [b.peak_bytes / 1e6 for _, b in rounds], 1.2)


def children() -> None:
    def milliseconds(prefix: List[str], *settings: str) -> float:
        return float(run(["env", *settings, *prefix, str(BUILD / "programs/running"), "children", "0.5"]).output)

    def added(*settings: str) -> float:
        return milliseconds(PROFILERS["heaptrend"].prefix, *settings) - milliseconds([], *settings)

    rounds = [(added(), added("EXEC=/bin/true")) for _ in range(3 * ROUNDS)]
    row("added to a fork", "ms", [fork for fork, _ in rounds], "limit", [0.2], 1)
    row("added to an exec", "ms", [both - fork for fork, both in rounds], "limit", [1], 1)


def idle() -> None:
    """Ticks thin out as a run ages, so this is its second minute and not its first."""
    job = Job("idle", ["sleep", "121"], PROFILERS["heaptrend"])
    readings = []
    for _ in range(2):
        time.sleep(60)
        readings.append(int(Path(f"/proc/{job.process.pid}/schedstat").read_text().split()[0]))
    job.wait()
    row("supervisor of an idle target", "% of a core", [(readings[1] - readings[0]) / 60e9 * 100], "limit", [0.1], 1)


def young(name: str, command: List[str], seconds: int, target: float) -> None:
    job = Job("young", command, PROFILERS["heaptrend"])
    time.sleep(seconds)
    threads = Path(f"/proc/{job.process.pid}/task").glob("*/schedstat")
    spent = sum(int(thread.read_text().split()[0]) for thread in threads)
    job.wait()
    row(f"supervisor of {name}, in its first {seconds} s", "% of a core", [spent / seconds / 1e7], "limit", [target], 1)


def main() -> None:
    if wanted("young supervisor"):
        young("a steady program", [str(BUILD / "programs/shapes"), "clean", "11"], 10, 0.5)
        young("300 sleeping workers", ["sh", "-c", "for _ in $(seq 300); do sleep 16 & done; wait"], 15, 1)
    if wanted("fork and exec"):
        children()
    if wanted("idle"):
        idle()
    if wanted("recording, report and diff"):
        one_run()
    if wanted("naming"):
        naming(os.path.realpath(shutil.which("node") or "node"))
    if wanted("stacks"):
        scale()
    if wanted("merging"):
        fleet()
