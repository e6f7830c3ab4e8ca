#!/usr/bin/env python3
"""Times keys in `heaptrend top`, from tmux's send-keys until the screen shows the answer.

usage: keys.py BUILD_FOLDER [STACKS]

Each key is timed with the view at rest, and again while it reads and analyses the recording anew.
The times include tmux's own. It fails if a key's median first answer takes over 50 ms.
"""
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 10
TARGET_MS = 50
# What it does, the key, and what the screen shows once the answer is complete.
KEYS = [
    ("move down", "Down", r" 2/\d"),
    ("go to the end", "End", r" (\d+)/\1\b"),
    ("go to the start", "Home", r" 1/\d"),
    ("sort", "s", "LIVE▼"),
    ("sort back", "S", "GROWTH▼"),
    ("start a filter", "/", "Filter:"),
    ("filter", "7", "Only.* filter 7"),
    ("drop the filter", "Escape", r"\? Help"),
    ("open stacks", "Enter", "Stacks of"),
    ("back", "q", "VERDICT"),
    ("open callers", "c", "CALLERS"),
    ("switch to callees", "Tab", "CALLEES"),
    ("back", "q", "VERDICT"),
    ("open the whole tree", "a", "everything"),
    ("fold a call", "Enter", r"▸ \(everything"),
    ("back", "q", "VERDICT"),
    ("help", "?", "list the keys"),
    ("back", "q", "VERDICT"),
]
FROM_THE_LIST = {"move down", "sort", "start a filter", "open stacks", "open callers", "open the whole tree", "help"}


class Terminal:
    """A tmux server of its own, in control mode, so that no process starts between two readings."""

    def __init__(self, folder: str, command: str) -> None:
        self.tmux = subprocess.Popen(
            ["tmux", "-u", "-S", f"{folder}/socket", "-f", "/dev/null", "-C", "new-session", "-x80", "-y24", command],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**os.environ, "LC_ALL": "C.UTF-8"})
        self.reply()

    def reply(self) -> str:
        while not (line := self.tmux.stdout.readline()).startswith(b"%begin"):
            if not line:
                sys.exit("the view has ended")
        lines = []
        while not (line := self.tmux.stdout.readline()).startswith((b"%end", b"%error")):
            lines.append(line)
        return b"".join(lines).decode(errors="replace")

    def ask(self, command: str) -> str:
        self.tmux.stdin.write(command.encode() + b"\n")
        self.tmux.stdin.flush()
        return self.reply()

    def screen(self) -> str:
        return self.ask("capture-pane -p")

    def press(self, key: str, answer: str) -> tuple[float, float]:
        """Milliseconds until the screen first changes, and until it shows the answer."""
        before, first, start = self.screen(), None, time.perf_counter()
        self.ask(f"send-keys '{key}'")
        while True:
            now = self.screen()
            elapsed = (time.perf_counter() - start) * 1e3
            first = first or (elapsed if now != before else None)
            if first and re.search(answer, now):
                return first, elapsed
            if elapsed > 120e3 or "exited" in now:
                sys.exit(f"no answer to {key}:\n{now}")
            time.sleep(0.0005)


def start_reading(terminal: Terminal, round_number: int) -> None:
    """Picking the one process, and dropping it again, each make the view read the recording anew."""
    if round_number % 2:
        terminal.press("Escape", "reading…")
    else:
        terminal.press("p", "All processes")
        terminal.press("Down", r">\d")
        terminal.press("Enter", "reading…")


def measure(terminal: Terminal, reading: bool) -> dict[str, list[tuple[float, float]]]:
    times: dict[str, list[tuple[float, float]]] = {}
    readings = 0
    for _ in range(ROUNDS):
        for what, key, answer in KEYS:
            if reading and what in FROM_THE_LIST and "reading…" not in terminal.screen():
                start_reading(terminal, readings)
                readings += 1
            times.setdefault(what, []).append(terminal.press(key, answer))
    return times


def main() -> int:
    build, stacks = os.path.abspath(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "100000"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([f"{build}/bench/stacks", f"{folder}/run.ht", stacks], check=True)
        command = shlex.join([f"{build}/bin/heaptrend", "top", f"{folder}/run.ht"])
        terminal = Terminal(folder, f"{command}; echo exited $?; cat")
        try:
            terminal.press("C-l", "VERDICT")
            resting, reading = measure(terminal, False), measure(terminal, True)
        finally:
            terminal.tmux.communicate(b"kill-server\n")
    print(f"{stacks} stacks; median (worst) ms")
    print(f"{'':20} {'first answer':>14} {'complete':>14} {'first, reading':>16} {'complete':>14}")
    slowest = 0.0
    for what in resting:
        columns = [[pair[i] for pair in times[what]] for times in (resting, reading) for i in (0, 1)]
        cells = [f"{statistics.median(column):.1f} ({max(column):.0f})" for column in columns]
        print(f"{what:20} {cells[0]:>14} {cells[1]:>14} {cells[2]:>16} {cells[3]:>14}")
        slowest = max(slowest, statistics.median(columns[0]), statistics.median(columns[2]))
    return int(slowest > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
