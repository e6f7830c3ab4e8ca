"""Keeps about 2 MB in each of several ways, and waits for SIGUSR1. Every key and value has the word "confidential".

usage: holders.py variables|members
"""
import collections
import ctypes
import gc
import os
import signal
import sys
import threading
import time
import weakref


class Request:
    def __init__(self, number):
        self.body = text_of(number)


class Session:
    known = {}


class Slotted:
    __slots__ = ("unused", "entries")


class Server:
    def __init__(self):
        self.port, self.backlog = 80, collections.deque(texts())


def text_of(number):
    return "confidential" * 80 + str(number)


def texts():
    return [text_of(number) for number in range(2000)]


def leave_address(value):
    """As data, and in a tuple's padding, where an earlier object might have left it. Neither owns the value."""
    global AS_BYTES, AS_TEXT, PADDED
    AS_BYTES = id(value).to_bytes(8, "little")
    AS_TEXT = AS_BYTES.decode("latin-1")
    PADDED = tuple([None] * (1 if sys.getsizeof((None,)) % 16 else 2))
    ctypes.memmove(id(PADDED) + PADDED.__sizeof__(), AS_BYTES, 8)


def work(is_ready):
    batch = texts()
    leave_address(batch)
    is_ready.set()
    threading.Event().wait()
    return batch


def consume():
    pending = texts()
    yield
    yield pending


def variables():
    global SEEN, WATCHED, BY_USER, CONSUMER
    SEEN = [Request(number) for number in range(2000)]
    # Weak references own nothing.
    WATCHED = weakref.WeakSet(SEEN)
    BY_USER = {sys.intern("confidential_user"): texts()}
    CONSUMER = consume()
    next(CONSUMER)
    is_ready = threading.Event()
    threading.Thread(target=work, args=[is_ready], daemon=True).start()
    is_ready.wait()
    for text in texts():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(text.encode()))


def members():
    global SERVER, SLOTTED, OPENED
    Session.known.update((text_of(number), None) for number in range(2000))
    SERVER, SLOTTED, OPENED = Server(), Slotted(), Request(0)
    SLOTTED.entries = set(texts())
    vars(OPENED)
    OPENED.parts = texts()
    gc.disable()
    for number in range(2000):
        request = Request(number)
        request.itself = request


signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))
globals()[sys.argv[1]]()
print("ready", os.getpid(), flush=True)
time.sleep(300)
