#!/usr/bin/env python3
"""Checks that the output in the manual is what the commands print, or with --write puts it there.

An example is an indented line `$ heaptrend ...` with output under it. It runs in tests/corpus, with the
heaptrend on the PATH. A command that records, such as `run -o NAME.ht`, is replayed as `report NAME.ht`,
so the lines that only a live run prints are left as they stand. A line `...` ends an example early.
"""
import difflib
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = re.compile(r"^(    \$ \S*heaptrend (.*)\n)((?:\n*    (?!\$ ).*\n)+)", re.MULTILINE)
FIRST_LIVE = re.compile(r"heaptrend: (leak confirmed|growing by|attached) ")
LAST_LIVE = re.compile(r"Recording: |\.\.\.$")


def printed_by(command: str) -> list[str]:
    words = shlex.split(command, comments=True)
    if words[0] in ("run", "attach"):
        words = ["report", words[words.index("-o") + 1]]
    done = subprocess.run(["heaptrend", *words], cwd=ROOT / "tests/corpus", text=True, check=False,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout.splitlines()


def renewed(example: re.Match[str]) -> str:
    shown = [line[4:] for line in example[3].splitlines()]
    first = [line for line in shown if FIRST_LIVE.match(line)]
    last = [line for line in shown if LAST_LIVE.match(line)]
    printed = printed_by(example[2])
    if "..." in last:
        printed = printed[:len(shown) - len(first) - len(last)]
    return example[1] + "".join(f"    {line}".rstrip() + "\n" for line in first + printed + last)


def main() -> int:
    stale = examples = 0
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text()
        new, count = EXAMPLE.subn(renewed, text)
        examples += count
        if sys.argv[1:] == ["--write"]:
            page.write_text(new)
        elif new != text:
            stale += 1
            sys.stdout.writelines(difflib.unified_diff(text.splitlines(True), new.splitlines(True), page.name, "printed"))
    print(f"{examples} examples, {stale} pages out of date")
    return int(stale > 0 or examples == 0)


if __name__ == "__main__":
    sys.exit(main())
