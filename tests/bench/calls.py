"""The time that each profiler adds to one allocation and its release."""
import os
import re
from typing import Dict, List, Optional, Sequence

from harness import BUILD, CORES, JEMALLOC, PROFILERS, ROUNDS, Job, Profiler, Usage, row, together, wanted

TCMALLOC = {"LD_PRELOAD": "libtcmalloc.so.4"}
RIVALS = {
    "jemalloc": PROFILERS["jemalloc"],
    "heaptrend": Profiler(PROFILERS["heaptrend"].prefix, JEMALLOC),
    "prof": PROFILERS["prof"],
    "tcmalloc": Profiler([], TCMALLOC),
    "gperftools": Profiler([], {**TCMALLOC, "TCMALLOC_SAMPLE_PARAMETER": "524288"}),
    "heaptrack": Profiler(PROFILERS["heaptrack"].prefix, JEMALLOC),
}
SMALL, MIXED = 255, 1023
SECONDS_EACH = os.environ.get("SECONDS_EACH", "0.5")
PATTERNS = {"local": "", "remote": ", remote frees", "full": ", 2 M blocks replaced", "ballast": ", 4 GB live"}


def nanoseconds(usage: Usage) -> float:
    return float(re.findall(r"^[0-9.]+$", usage.output, re.MULTILINE)[0])


def measure(names: Sequence[str], call: str, mask: int, threads: int, pattern: str) -> Dict[str, float]:
    command = [str(BUILD / "bench/pairs"), call, str(mask), str(threads), pattern, SECONDS_EACH]

    def start(name: str, core: Optional[int] = CORES[0]) -> Job:
        return Job(name, command, RIVALS[name], core)

    # Threads need the cores to themselves, and large heaps the caches.
    if threads == 1 and pattern == "local":
        return {name: nanoseconds(usage) for name, usage in together(names, start).items()}
    return {name: nanoseconds(start(name, None).wait()) for name in names}


def added(rounds: List[Dict[str, float]], name: str, bare: str) -> List[float]:
    return [each[name] - each[bare] for each in rounds]


def compare(call: str, mask: int, threads: int, pattern: str = "local", all_peers: bool = False) -> None:
    work = f"{call}, 16-{16 + mask} B, {threads} thread{'s' * (threads > 1)}{PATTERNS[pattern]}"
    if not wanted(work):
        return
    rounds = [measure(["jemalloc", "heaptrend", "prof"], call, mask, threads, pattern) for _ in range(ROUNDS)]
    ours = added(rounds, "heaptrend", "jemalloc")
    row(work, "ns", ours, "jemalloc prof", added(rounds, "prof", "jemalloc"), 0.5)
    # These two are so much slower that one round is enough.
    for peer, bare, target in [("gperftools", "tcmalloc", None), ("heaptrack", "jemalloc", 0.01)] * all_peers:
        row("", "ns", ours, peer, added([measure([bare, peer], call, mask, threads, pattern)], peer, bare), target)


def compare_linked(mask: int) -> None:
    """With jemalloc inside the program, heaptrend patches its entries."""
    work = f"malloc, 16-{16 + mask} B, jemalloc linked in"
    if not wanted(work):
        return
    command = [str(BUILD / "bench/pairs-linked"), "malloc", str(mask), "1", "local", SECONDS_EACH]
    rivals = {**PROFILERS, "prof": Profiler([], {"MALLOC_CONF": "prof:true"})}

    def start(name: str) -> Job:
        return Job(name, command, rivals[name], CORES[0])

    rounds = [{name: nanoseconds(usage) for name, usage in together(["bare", "heaptrend", "prof"], start).items()}
              for _ in range(ROUNDS)]
    row(work, "ns", added(rounds, "heaptrend", "bare"), "jemalloc prof", added(rounds, "prof", "bare"), 0.5)


def main() -> None:
    for threads, pattern in [(1, "local"), (8, "local"), (2, "remote"), (1, "ballast"), (1, "full")]:
        for mask in SMALL, MIXED:
            compare("malloc", mask, threads, pattern, all_peers=True)
    compare("malloc", MIXED, 64)
    compare_linked(MIXED)
    for call in "calloc", "realloc", "new":
        compare(call, MIXED, 1)
    if wanted("mmap"):
        rounds = [measure(["jemalloc", "heaptrend"], "mmap", 65535, 1, "local") for _ in range(ROUNDS)]
        row("mmap and munmap", "ns", added(rounds, "heaptrend", "jemalloc"), "bare", [each["jemalloc"] for each in rounds], 0.05)
