"""
The CPU time that heaptrend adds to a Haskell program, beside what GHC's own census adds.
BUILD, GHC, ROUNDS and ONLY, a pattern for the work, may be set. The large heap needs 12 GB.
"""
import os
import subprocess
import tempfile
from pathlib import Path
from typing import List, Tuple

from harness import CORES, PROFILERS, ROUNDS, Job, heading, row, together, wanted

SOURCE = Path(__file__).resolve().parent.parent / "programs/Store.hs"
# The arguments of Store. A program that pauses is traced from outside, and one that never does is not.
WORKS = {
    "Haskell, 60 MB, busy": ["60", "14000", "0"],
    "Haskell, 60 MB, with pauses": ["60", "14000", "500"],
    "Haskell, 2 GB, busy": ["2000", "14000", "0"],
    "Haskell, 2 GB, with pauses": ["2000", "14000", "500"],
}


def beside_bare(command: List[str], profiler: str, flags: List[str]) -> Tuple[float, float]:
    """The CPU seconds of the program alone, and those that the profiler adds."""
    def start(name: str) -> Job:
        return Job(name, command + (flags if name == "rival" else []),
                   PROFILERS[profiler if name == "rival" else "bare"], CORES[-1])

    usages = together(["alone", "rival"], start)
    return usages["alone"].seconds, usages["rival"].seconds - usages["alone"].seconds


def measure(program: str, work: str) -> None:
    ours, theirs = [], []
    for _ in range(ROUNDS):
        alone, added = beside_bare([program, *WORKS[work]], "heaptrend", [])
        ours.append(100 * added / alone)
        # A census of the large heap takes seconds, so it gets fewer.
        interval = "-i10" if "GB" in work else "-i1"
        _, added = beside_bare([program, *WORKS[work]], "bare", ["+RTS", "-hT", interval])
        # Its timer slips on a shared core, so one census is set against one second of the program's.
        # The first sample and the last are empty.
        theirs.append(100 * added / (Path("rival/store.hp").read_text().count("END_SAMPLE") - 2))
    row(work, "% more CPU", ours, "+RTS -hT", theirs, 0.5)
    row(work, "% more CPU", ours, "a limit of", [3], 1)


def main() -> None:
    program = str(Path("store").resolve())
    subprocess.run([os.environ.get("GHC", "ghc"), "-v0", "-O", "-rtsopts", "-outputdir", "store.objects",
                    "-o", program, SOURCE], check=True)
    for work in filter(wanted, WORKS):
        measure(program, work)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        heading()
        main()
