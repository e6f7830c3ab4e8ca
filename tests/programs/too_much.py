"""Writes the records of a recording that has too much of one thing. usage: too_much.py THING"""
import sys


def number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def record(kind: int, *fields: int) -> bytes:
    body = b"".join(map(number, fields))
    return number(kind) + number(len(body)) + body


TICK, PROCESS, TRACK = record(2, 1, 0), record(6, 1, 1, 0, 0, 0), record(9, 0, 0, 0, 0)
STATUSES = b"".join(record(7, process, *[0] * 9) for process in range(100))

# What comes first, what is repeated, and how often.
THINGS = {
    "ticks": (b"", TICK, 60_000),
    "modules": (b"", record(3, 0, 0), 250_001),
    "frames": (b"", record(4, 0, 0), 4_000_001),
    "names": (b"", record(5, 0, 64, *[0] * 192), 250_001),
    "processes": (b"", PROCESS, 250_001),
    "threads": (PROCESS, record(8, 0, 0, 0), 4_000_001),
    "statuses": (PROCESS, record(7, *[0] * 10), 5_000_001),
    "lives": (PROCESS * 100 + STATUSES + TICK * 50_000, STATUSES, 1),
    "outflows": (PROCESS, record(7, *[0] * 9, 1, 0, 0, 0, 0, 0, 1000, *[0] * 2000), 32_001),
    "stacks": (PROCESS, TRACK, 4_000_001),
    "depths": (PROCESS, record(9, 0, 0, 0, 256, *[0] * 256), 625_001),
    "histories": (PROCESS + TRACK, record(10, 0, 0, 0), 25_000_001),
    "cohorts": (PROCESS + TRACK, record(10, 0, 1, 0, 0, 0, 0, 0, 1000, *[0] * 4000), 32_001),
    "marks": (b"", record(11, 0, 0), 1_000_001),
    "process_ticks": (TICK * 50_000, PROCESS, 2_241),
    "stack_ticks": (TICK * 50_000 + PROCESS, TRACK, 40_001),
}

first, repeated, count = THINGS[sys.argv[1]]
sys.stdout.buffer.write(TICK + first + repeated * count)
