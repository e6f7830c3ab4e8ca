"""Writes recordings that no test program could: with stacks that do not compress, or with names of any bytes.

usage: made_up.py noise|hostile STACKS FILE      docs/format.md gives the layout.
"""
import random
import subprocess
import sys
import time
from pathlib import Path

TICKS, TICK_MS = 40, 500
LEAK_BYTES_PER_TICK = 50_000
HOSTILE = [
    b"</script><script>document.title='broken'</script>",
    b"<img src=x onerror=document.title='broken'><!--",
    b"=cmd()|'/C calc'!A0",
    b"\x1b[2J\x1b]0;title\x07\r\n\ttab",
    b"]]></title></pre>&amp;\"{{script}}",
    b"\xff\xfe \xe2\x80\xae \xef\xbf\xbf \xe2\x80\xa8 " + "naïve".encode(),
]


def number(value):
    return bytes([value & 127 | 128]) + number(value >> 7) if value > 127 else bytes([value])


def record(kind, *fields):
    body = b"".join(number(len(each)) + each if isinstance(each, bytes) else number(each) for each in fields)
    return number(kind) + number(len(body)) + body


def birth(track, held, size):
    """Ten blocks that are never freed, all sampled."""
    level = (1, held, size, size, 10, 10)
    return record(10, track, *level, 1, 0, 0, 0, 10, size, 160, int(16 * size / 10**0.5))


def write(path, names, stacks, sizes, leaks, text=b"server", source=None):
    """Stacks are innermost first. The first `leaks` of them leak, and the others are born at once."""
    parts = [record(1, random.randbytes(16), int(time.time() + 5) * 1000), record(2, TICK_MS, 0), record(3, b"/opt/" + text, b"")]
    parts += [record(4, 1, 16 * i + 16) for i in range(len(names))]
    parts += [record(5, 8, 1, name, source or b"/src/part%d.cpp" % (i % 900), 1 + i % 5) for i, name in enumerate(names)]
    parts += [record(6, 4242, 1, 0, text, b"/opt/" + text), record(11, TICK_MS, text)]
    parts += [record(9, 0, 0, 0, len(stack), *stack) for stack in stacks]
    parts += [birth(track, 0, sizes[track]) for track in range(leaks, len(stacks))]
    for tick in range(TICKS):
        heap = sum(sizes[leaks:]) + leaks * LEAK_BYTES_PER_TICK * (tick + 1)
        parts += [record(2, TICK_MS, 0)] * (tick > 0)
        parts += [record(7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, *[heap + 10**6] * 3, *[heap] * 3)]
        parts += [birth(track, tick * LEAK_BYTES_PER_TICK, LEAK_BYTES_PER_TICK) for track in range(leaks)]
    body = b"".join(parts)
    packed = subprocess.run(["zstd", "-1", f"--stream-size={len(body)}"], input=body, stdout=subprocess.PIPE, check=True).stdout
    Path(path).write_bytes(bytes.fromhex("572a4d1810000000") + b"heaptrend\0\0\0\1\0\0\0" + packed)


def made_up_names(count):
    words = ["".join(random.choices("abcdefghijklmnopqrstuvwxyz", k=random.randint(4, 9))) for _ in range(2000)]
    return [b"main", b"planted_leak"] + [
        "{}::{}::{}_{}".format(random.choice(words[:40]), random.choice(words).title(), *random.choices(words, k=2)).encode()
        for _ in range(count - 2)
    ]


def noise(path, count):
    """The worst case: stacks that share nothing, each with a site of its own."""
    names = made_up_names(count + 1)
    stacks = [(i + 1, *random.choices(range(2, count), k=30), 0) for i in range(count)]
    write(path, names, stacks, [random.randint(1000, 2000) for _ in stacks], 1)


def hostile(path, count):
    source = Path(path).resolve().with_suffix(".<b>&.c")
    source.write_bytes(b"\n".join(HOSTILE))
    stacks = [(i + 1, 0) for i in range(count)]
    write(path, [b"main", *HOSTILE], stacks, [0] * count, count, HOSTILE[0] + HOSTILE[3], bytes(source))


if __name__ == "__main__":
    random.seed(sys.argv[1])
    {"noise": noise, "hostile": hostile}[sys.argv[1]](sys.argv[3], int(sys.argv[2]))
