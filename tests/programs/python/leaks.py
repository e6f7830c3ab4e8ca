"""The usual ways in which a Python service leaks, and each one mended.

usage: leaks.py NAME leak|fixed SECONDS    runs one at its pace
       leaks.py NAME truth                 prints tracemalloc's bytes a minute for it
       leaks.py                            lists each one, with its function and its holder
"""
import collections
import functools
import gc
import logging
import os
import sys
import time
import tracemalloc

FIXED = sys.argv[2:3] == ["fixed"]
CASES = {}


def case(per_second, function, holder):
    """A case returns its step.

    Its finding is headed by `function`, and its first holder matches `holder`, unless that is "lost".
    """
    def add(prepare):
        CASES[prepare.__name__] = (prepare, per_second, function, holder)
    return add


def log():
    return collections.deque(maxlen=50) if FIXED else []


class Order:
    def __init__(self, number):
        self.number = number + 1000
        self.customer = f"customer {number:020d}"


ORDERS, LAST_SEEN, ERRORS, PEAKS, EVENTS, TASKS = log(), {}, log(), log(), log(), set()


@case(300, "take_order", r"leaks\.ORDERS \(list\) > Order$")
def global_list():
    def take_order(number):
        ORDERS.append(Order(number))
    return take_order


@case(500, "note_visit", r"leaks\.LAST_SEEN \(dict\)")
def small_values():
    def note_visit(number):
        LAST_SEEN[f"session-{number % 50 if FIXED else number:032d}"] = time.time()
    return note_visit


class Report:
    def __init__(self, number):
        self.rows = "row " * 50 + str(number)

    def length(self):
        return len(self.rows)

    if not FIXED:
        length = functools.lru_cache(maxsize=None)(length)


@case(200, "<lambda>|__init__", r"leaks\.Report \(type\) > length .* > Report$")
def cached_method():
    return lambda number: Report(number).length()


@case(100, "connect", r"handlers \(list\) > StreamHandler$")
def logging_handlers():
    def connect(number):
        logger = logging.getLogger("connections")
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(f"{number} %(message)s"))
        logger.addHandler(handler)
        if FIXED:
            logger.removeHandler(handler)
    return connect


@case(100, "parse", r"leaks\.ERRORS \(list\) > ValueError$")
def kept_exceptions():
    def parse(number):
        body = "x" * 2000 + str(number)
        raise ValueError(len(body))

    def handle(number):
        try:
            parse(number)
        except ValueError as error:
            ERRORS.append(error)
    return handle


@case(100, "spawn|watch", r"leaks\.TASKS \(set\) > .*Task$")
def unfinished_tasks():
    import asyncio
    loop = asyncio.new_event_loop()

    async def watch(number):
        greeting = "hello " * 100 + str(number)
        await (asyncio.sleep(0) if FIXED else asyncio.Event().wait())
        return greeting

    async def spawn(number):
        task = asyncio.create_task(watch(number))
        TASKS.add(task)
        task.add_done_callback(TASKS.discard)
    return lambda number: loop.run_until_complete(spawn(number))


@case(50, "measure", r"leaks\.PEAKS \(list\) > numpy\.ndarray$")
def numpy_views():
    import numpy

    def measure(number):
        samples = numpy.full(2000, float(number))
        PEAKS.append(samples[:4])
    return measure


def served(app, path):
    client = app.test_client()
    return lambda number: client.get(f"{path}?user={number:040d}").close()


@case(50, "search", r"leaks\.APP \(Flask\) > extensions \(dict\) > list > str$")
def flask_history():
    import flask
    global APP
    APP = flask.Flask(__name__)
    APP.extensions["history"] = log()

    @APP.route("/search")
    def search():
        page = "result " * 150 + flask.request.args["user"]
        APP.extensions["history"].append(page)
        return page
    return served(APP, "/search")


@case(50, "subscribe", r"leaks\.APP \(Flask\) > shell_context_processors \(list\) > function$")
def flask_callbacks():
    import flask
    global APP
    APP = flask.Flask(__name__)

    @APP.route("/subscribe")
    def subscribe():
        profile = "field " * 150 + flask.request.args["user"]
        APP.shell_context_processors.append(lambda: {"profile": profile})
        if FIXED:
            APP.shell_context_processors.pop()
        return "ok"
    return served(APP, "/subscribe")


@case(400, "audit", r"leaks\.EVENTS \(list\) > dict$")
def reused_dicts():
    """The dicts that `audit` keeps were nearly all allocated by `render`, which keeps none."""
    def render(number):
        return len({"number": number, "kind": "page"})

    def audit(number):
        EVENTS.append({"number": number + 1000, "kind": "audit"})

    def step(number):
        render(number)
        audit(number)
    return step


@case(200, "remember", r"^cache \(Cache\) in .*serve > entries \(list\) > bytes$")
def local_of_generator():
    class Cache:
        __slots__ = ("entries",)

    def remember(cache, number):
        cache.entries.append(bytes(300) + b"%d" % number)

    def serve():
        cache = Cache()
        cache.entries = log()
        while True:
            remember(cache, (yield))

    server = serve()
    next(server)
    return server.send


@case(200, "call_extension", "lost")
def reference_too_many():
    import ctypes

    def call_extension(number):
        argument = ctypes.py_object("argument " * 40 + str(number))
        ctypes.pythonapi.Py_IncRef(argument)
        if FIXED:
            ctypes.pythonapi.Py_DecRef(argument)
    return call_extension


def other_work(number):
    return sum(len({"order": Order(number + i), "rows": [i, (i, 0.5 * i)]}) for i in range(100))


def run(step, per_second, seconds):
    began, steps = time.monotonic(), 0
    while (age := time.monotonic() - began) < seconds:
        other_work(steps)
        while steps < age * per_second:
            step(steps)
            steps += 1
        time.sleep(0.02)


def truth(step, per_second):
    """Over the steps of the last three quarters of a run of 20 seconds."""
    tracemalloc.start()
    levels = []
    for steps in range(5 * per_second), range(5 * per_second, 20 * per_second):
        for number in steps:
            step(number)
        gc.collect()
        levels.append(tracemalloc.get_traced_memory()[0])
    return (levels[1] - levels[0]) * 4


if len(sys.argv) == 1:
    for name, (_, _, *patterns) in CASES.items():
        print(name, *patterns, sep="\t")
else:
    prepare, pace, *_ = CASES[sys.argv[1]]
    if sys.argv[2] == "truth":
        print(truth(prepare(), pace), flush=True)
    else:
        step = prepare()
        run(step, pace, float(sys.argv[3]))
    # asyncio would report each task that is still pending.
    os._exit(0)
