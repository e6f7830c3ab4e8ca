"""
Compares the answers of heaptrend, heaptrack and `jeprof --base` on programs whose leaks are known.

usage: answers.py CASE...

A case is a folder with `run SECONDS WRAPPER...` and case.json, which gives `leaks`, the leaking
`frame`, its `kind`, and its rate as `bytes_per_minute` and `requested_bytes_per_minute`.
"""
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Dict, List, Tuple

from harness import HEAPTREND, JEMALLOC

SECONDS = 20
# Below this a reader would pass over a line of a peer's list.
ALARMING_BYTES_PER_MINUTE = 300e3

# What a tool blames, first things first: all the names in its stacks, and bytes a minute.
Answer = List[Tuple[str, float]]


def output(*command: Any) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout


def play(case: Path, *wrapper: Any) -> None:
    output(case / "run", str(SECONDS), *wrapper)


def from_folded(text: str, seconds: float) -> Answer:
    stacks: Dict[str, float] = Counter()
    for line in text.splitlines():
        names, _, size = line.rpartition(" ")
        stacks[names] += float(size) / seconds * 60
    return sorted((each for each in stacks.items() if each[1] > 0), key=lambda each: -each[1])


def heaptrend(case: Path, folder: Path, kind: str) -> Answer:
    play(case, HEAPTREND, "run", "-o", folder / "run.ht", "--")
    findings = json.loads(output(HEAPTREND, "report", "--format", "json", folder / "run.ht"))["findings"]
    return [(json.dumps(each["stacks"]), each["bytes_per_minute"]) for each in findings if not kind or each["kind"] == kind]


def heaptrack(case: Path, folder: Path, _: str) -> Answer:
    """Its answer is what was never freed."""
    play(case, "heaptrack", "-o", folder / "trace")
    output("heaptrack_print", next(folder.glob("trace.*")), "--flamegraph-cost-type", "leaked", "-F", folder / "folded")
    return from_folded((folder / "folded").read_text(errors="replace"), SECONDS)


def jeprof(case: Path, folder: Path, _: str) -> Answer:
    play(case, sys.executable, "-B", Path(__file__).resolve(), "--jeprof", folder)
    return json.loads((folder / "answer").read_text())


def wrap_in_jeprof(folder: Path, command: List[str]) -> None:
    """Samples 16 times as densely as by default, and compares dumps from after the start and before the end."""
    settings = f"prof:true,lg_prof_sample:15,lg_prof_interval:21,prof_prefix:{folder}/jeprof"
    subprocess.run(command, env={**os.environ, **JEMALLOC, "MALLOC_CONF": settings}, check=True)
    answer: Answer = []
    for pid, _ in Counter(path.name.split(".")[1] for path in folder.glob("jeprof.*.heap")).most_common(1):
        dumps = sorted(folder.glob(f"jeprof.{pid}.*.heap"), key=os.path.getmtime)
        base, last = dumps[len(dumps) // 4], dumps[len(dumps) * 19 // 20]
        if base != last:
            folded = output("jeprof", "--collapsed", f"--base={base}", shutil.which(command[0]), last)
            answer = from_folded(folded, os.path.getmtime(last) - os.path.getmtime(base))
    (folder / "answer").write_text(json.dumps(answer))


def cell(answer: Answer, truth: Dict[str, Any], rate: float, least: float) -> str:
    """The leak's rank, the error in its rate, and the false alarms."""
    right = [truth["leaks"] and truth["frame"] in names for names, _ in answer]
    alarms = sum(not is_right and size >= least for is_right, (_, size) in zip(right, answer))
    if not any(right):
        return f"{'missed' if truth['leaks'] else '-'} / - / {alarms}"
    found = sum(size for is_right, (_, size) in zip(right, answer) if is_right)
    return f"{right.index(True) + 1} / {100 * (found / rate - 1):+.0f}% / {alarms}"


def main(cases: List[Path]) -> None:
    print("Each cell is the leak's rank / the error in its rate / false alarms.\n")
    print("| Case | heaptrend | heaptrack | jeprof --base |\n|---|---|---|---|")
    for case in cases:
        truth = json.loads((case / "case.json").read_text())
        rate = truth["resident_bytes_per_minute" if truth["kind"] == "thread-stack" else "bytes_per_minute"]
        # heaptrack counts the bytes that were asked for, and every finding of heaptrend's is an alarm.
        requested = truth["requested_bytes_per_minute"] if truth["kind"] == "malloc" else rate
        cells = []
        for tool, expected, least in [(heaptrend, rate, 0), (heaptrack, requested, ALARMING_BYTES_PER_MINUTE),
                                      (jeprof, rate, ALARMING_BYTES_PER_MINUTE)]:
            with tempfile.TemporaryDirectory() as folder:
                os.chmod(folder, 0o777)
                try:
                    cells.append(cell(tool(case, Path(folder), truth["kind"] if truth["leaks"] else ""), truth, expected, least))
                except subprocess.CalledProcessError:
                    cells.append("failed to run")
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)


if sys.argv[1:2] == ["--jeprof"]:
    wrap_in_jeprof(Path(sys.argv[2]), sys.argv[3:])
else:
    main([Path(each).resolve() for each in sys.argv[1:]])
