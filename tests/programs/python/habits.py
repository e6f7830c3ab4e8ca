"""Awkward things that Python programs do. Each prints what must be the same with and without heaptrend.

usage: habits.py NAME
"""
import ctypes
import os
import sys
import threading
import time
import tracemalloc
import zlib

KEPT = []


def churn(rounds=20):
    total = 0
    for _ in range(rounds):
        text, rows = "", {str(i): [i, (i, i / 2), bytes(i)] for i in range(1000)}
        for key in rows:
            text += key * 40
        total += len(text) + len(rows)
    return total


def keep(seconds=0.7):
    """The sampler starts coarse, so this lasts until a few blocks are sure to be sampled."""
    began = time.monotonic()
    while time.monotonic() - began < seconds:
        KEPT.extend(["kept" * 100 + str(len(KEPT)), bytes(20000)])
        time.sleep(0.001)


def forks():
    workers = [threading.Thread(target=churn) for _ in range(3)]
    for worker in workers:
        worker.start()
    for _ in range(10):
        if not (child := os.fork()):
            os._exit(churn(2) % 100)
        print(os.waitpid(child, 0)[1])
    for worker in workers:
        worker.join()


def traced():
    for _ in range(3):
        tracemalloc.start()
        block = bytes(1000000)
        print(churn(2), tracemalloc.get_traced_memory()[0] // len(block))
        tracemalloc.stop()


def subinterpreters():
    def run():
        interpreter = module.create()
        module.run_string(interpreter, "for _ in range(20): rows = {str(i): [i, bytes(i)] for i in range(1000)}")
        module.destroy(interpreter)

    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    workers = [threading.Thread(target=run) for _ in range(3 if sys.version_info >= (3, 13) else 0)]
    for worker in workers:
        worker.start()
    run()
    for worker in workers:
        worker.join()
    print(churn())


def daemons():
    """These threads call malloc without the GIL while the interpreter frees their frames."""
    def compress():
        while True:
            zlib.decompress(zlib.compress(b"text" * 100))

    for _ in range(4):
        threading.Thread(target=compress, daemon=True).start()
    print(churn(2))


def recursion():
    def down(depth):
        return churn(1) if depth == 0 else max(map(up, [depth - 1]))

    def up(depth):
        return next(down(each) for each in [depth])
    print(down(100))


def generated_code():
    """Its names are many more than there is room for."""
    for number in range(2000):
        name = "\N{CJK UNIFIED IDEOGRAPH-20000}" * 250 + str(number)
        exec(compile(f"def {name}(): KEPT.append(bytes(3000))\n{name}()", name, "exec"), {"KEPT": KEPT})
        time.sleep(0.001)
    print(number)


def callbacks():
    """Python calls C, which calls Python, which keeps blocks."""
    def compare(one, other):
        keep()
        return 0

    def in_thread():
        for _ in generate():
            pass

    def generate():
        ctypes.CDLL(None).qsort(ctypes.create_string_buffer(2), ctypes.c_size_t(2), ctypes.c_size_t(1), comparer)
        yield

    comparer = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    worker = threading.Thread(target=in_thread)
    worker.start()
    worker.join()
    os._exit(0)


globals()[sys.argv[1]]()
keep()
sys.stdout.flush()
if sys.argv[1] != "daemons":
    # The last tick then finds what was kept.
    os._exit(0)
