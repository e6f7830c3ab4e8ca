"""
The CPU time that heaptrend adds to a Haskell program, beside what GHC's own census adds.
BUILD, GHC, ROUNDS and ONLY, a pattern for the work, may be set. The large heap needs 16 GB.
"""
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Dict, List

from harness import CORES, PROFILERS, ROUNDS, Job, heading, row, together, wanted

SOURCE = Path(__file__).resolve().parent.parent / "programs/Store.hs"
# The arguments of Store. A program that pauses is traced from outside, and one that never does is not.
WORKS = {
    "Haskell, 60 MB, busy": ["60", "14000", "0"],
    "Haskell, 60 MB, with pauses": ["60", "14000", "500"],
    "Haskell, 2 GB, busy": ["2000", "14000", "0"],
    "Haskell, 2 GB, with pauses": ["2000", "14000", "500"],
}
# Three jobs share a core, so a census every three seconds is one for each second of the program's.
FLAGS = {"bare": [], "heaptrend": [], "census": ["+RTS", "-hT", "-i3"]}


def measure(program: str, work: str) -> None:
    def start(name: str) -> Job:
        return Job(name, [program, *WORKS[work], *FLAGS[name]], PROFILERS.get(name, PROFILERS["bare"]), CORES[-1])

    added: Dict[str, List[float]] = {name: [] for name in FLAGS}
    for _ in range(ROUNDS):
        usages = together(list(FLAGS), start)
        for name, usage in usages.items():
            added[name].append(100 * (usage.seconds / usages["bare"].seconds - 1))
    row(work, "% more CPU", added["heaptrend"], "+RTS -hT", added["census"], 0.5)
    row(work, "% more CPU", added["heaptrend"], "a limit of", [3], 1)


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
