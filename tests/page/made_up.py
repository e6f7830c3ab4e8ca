"""Writes profiles that no test program could: with stacks that do not compress, names of any bytes, or exact figures.

usage: made_up.py noise|hostile|nested STACKS FILE      a recording; docs/format.md gives the layout
       made_up.py turns|teardown|burst SECONDS FILE     a trace of heaptrack's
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


def write(path, names, stacks, sizes, leaks, text=b"server", source=None, mapped=0):
    """Stacks are innermost first. The first `leaks` of them gain their size at each tick, and the others only once.

    The first `mapped` are mappings.
    """
    parts = [record(1, random.randbytes(16), int(time.time() + 5) * 1000), record(2, TICK_MS, 0), record(3, b"/opt/" + text, b"")]
    parts += [record(4, 1, 16 * i + 16) for i in range(len(names))]
    parts += [record(5, 8, 1, name, source or b"/src/part%d.cpp" % (i % 900), 1 + i % 5) for i, name in enumerate(names)]
    parts += [record(6, 4242, 1, 0, text, b"/opt/" + text), record(11, TICK_MS, text)]
    parts += [record(9, 0, int(i < mapped), 0, len(stack), *stack) for i, stack in enumerate(stacks)]
    parts += [birth(track, 0, sizes[track]) for track in range(leaks, len(stacks))]
    for tick in range(TICKS):
        heap = sum(sizes[leaks:]) + sum(sizes[:leaks]) * (tick + 1)
        parts += [record(2, TICK_MS, 0)] * (tick > 0)
        parts += [record(7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, *[heap + 10**6] * 3, *[heap] * 3)]
        parts += [birth(track, tick * sizes[track], sizes[track]) for track in range(leaks)]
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
    write(path, names, stacks, [LEAK_BYTES_PER_TICK] + [random.randint(1000, 2000) for _ in stacks[1:]], 1)


def hostile(path, count):
    source = Path(path).resolve().with_suffix(".<b>&.c")
    source.write_bytes(b"\n".join(HOSTILE))
    stacks = [(i + 1, 0) for i in range(count)]
    write(path, [b"main", *HOSTILE], stacks, [LEAK_BYTES_PER_TICK] * count, count, HOSTILE[0] + HOSTILE[3], bytes(source))


def nested(path, count):
    """The fastest leak maps memory beneath the site of the second. One more site holds far more, and is level."""
    names = [b"main"] + [b"warehouse::inventory::Reconciler::apply_pending_changes_of_level_%d" % i for i in range(count)]
    stacks = [(1, 2, 0)] + [(i + 1, 0) for i in range(1, count + 1)]
    sizes = [LEAK_BYTES_PER_TICK * (count + 4 - i) for i in range(count)] + [10**8]
    write(path, names + [b"load_table"], stacks, sizes, count, mapped=1)


def write_trace(path, seconds, events):
    """`events` gives a tenth of a second's (function, bytes) pairs. Negative bytes free a block."""
    names, sorts = ["program", "main", "parse", "sort"], {}
    lines = ["v 10200 2", "X program", *(f"s {name}" for name in names)]
    lines += [f"i {i}000 1 {i} 0 0" for i in (2, 3, 4)] + ["t 1 0", "t 2 1", "t 3 1"]
    for tenth in range(10 * seconds + 1):
        for function, size in events(tenth):
            if (function, abs(size)) not in sorts:
                sorts[function, abs(size)] = len(sorts)
                lines.append(f"a {abs(size):x} {names.index(function):x}")
            lines.append(f"{'+' if size > 0 else '-'} {sorts[function, abs(size)]:x}")
        lines.append(f"c {100 * tenth + 100:x}")
    Path(path).write_text("\n".join(lines) + "\n# strings: 4\n# ips: 3\n")


def turns(path, seconds):
    """The heap peaks with sort, long after parse has had its own peak."""
    events = {1: [("parse", 10**6), ("parse", 5 * 10**6)], 10: [("parse", -5 * 10**6)],
              20: [("sort", 9 * 10**6)], 30: [("sort", -9 * 10**6)]}
    write_trace(path, seconds, lambda tenth: events.get(tenth, []))


def teardown(path, seconds):
    events = {1: [("parse", 10**6), ("sort", 8 * 10**6)], 10 * seconds: [("sort", -8 * 10**6)]}
    write_trace(path, seconds, lambda tenth: events.get(tenth, []))


def burst(path, seconds):
    """One stack leaks 100 kB a second, and has a peak half way through."""
    peak = {5 * seconds - 5: [("parse", 5 * 10**7)], 5 * seconds + 5: [("parse", -5 * 10**7)]}
    write_trace(path, seconds, lambda tenth: [("parse", 10**4), *peak.get(tenth, [])])


if __name__ == "__main__":
    random.seed(sys.argv[1])
    makers = {maker.__name__: maker for maker in (noise, hostile, nested, turns, teardown, burst)}
    makers[sys.argv[1]](sys.argv[3], int(sys.argv[2]))
