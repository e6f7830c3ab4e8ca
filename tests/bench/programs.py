"""
The CPU time that each profiler adds to real programs. heaptrend looks more closely at a young
process, so each gets its load twice: at its start, and when it has run for AGE seconds.
"""
import os
import re
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Callable, Dict, List, Optional, Sequence, Type

from harness import CORES, PROFILERS, ROUNDS, Job, row, together, wanted

AGE = int(os.environ.get("AGE", "300"))
RIVALS = ["bare", "heaptrend", "jemalloc", "prof"]
Costs = Dict[str, float]


def await_that(condition: Callable[[], bool]) -> None:
    deadline = time.time() + 300
    while not condition():
        if time.time() > deadline:
            raise TimeoutError("a program did not answer")
        time.sleep(0.05)


class Service:
    """A program that stays, and works when it is asked to."""

    title: str
    job: Job

    def __init__(self, folder: str, profiler: str) -> None:
        raise NotImplementedError

    def begin_load(self) -> None:
        raise NotImplementedError

    def end_load(self) -> float:
        """Returns how much work that was."""
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError


class Interpreter(Service):
    command: List[str]
    script: str  # prints "done" at its end

    def __init__(self, folder: str, profiler: str) -> None:
        self.job = Job(folder, self.command, PROFILERS[profiler], CORES[0], subprocess.PIPE)
        self.loads = 0

    def begin_load(self) -> None:
        self.loads += 1
        self.job.process.stdin.write(self.script.encode())
        self.job.process.stdin.flush()

    def end_load(self) -> float:
        await_that(lambda: (self.job.folder / "out").read_text().count("done\n") == self.loads)
        return 1

    def stop(self) -> None:
        self.job.process.stdin.close()
        self.job.wait()


class Sqlite(Interpreter):
    title = "sqlite3"
    command = ["sqlite3", ":memory:"]
    script = """create table t(id integer primary key, name text, score real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 1500000)
insert into t select i, hex(i * 2654435761 % 4294967296), i % 977 from n;
create index by_name on t(name);
select count(*) from (select substr(name, 1, 7), group_concat(id) from t group by 1);
select count(*) from t a join t b on a.name = b.name where upper(a.name) like '%33%';
drop table t;
select 'done';
"""


class Server(Service):
    def __init__(self, folder: str, profiler: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.job = Job(folder, self.command(), PROFILERS[profiler], CORES[0])
        await_that(self.listens)

    def command(self) -> List[str]:
        raise NotImplementedError

    def listens(self) -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def start_client(self, command: List[str]) -> None:
        self.client = Job(f"{self.job.folder}-client", command, core=CORES[-1])


class Redis(Server):
    title = "redis under redis-benchmark"

    def command(self) -> List[str]:
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def begin_load(self, tests: str = "set,get,lpush,lpop") -> None:
        self.start_client(["redis-benchmark", "-p", str(self.port), "-r", "100000", "-n", "100000", "--csv", "-t", tests])

    def end_load(self) -> float:
        self.client.wait()
        return 1

    def p99_microseconds(self) -> float:
        self.begin_load("set")
        return 1000 * float(self.client.wait().output.splitlines()[-1].split(",")[6].strip('"'))

    def stop(self) -> None:
        subprocess.run(["redis-cli", "-p", str(self.port), "shutdown", "nosave"], check=True)
        self.job.wait()


class Nginx(Server):
    title = "nginx under wrk"

    def command(self) -> List[str]:
        Path("index.html").write_text("x" * 2000)
        temporaries = "".join(f"{name}_temp_path .;" for name in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        settings = Path(f"{self.port}.conf").resolve()
        settings.write_text(f"""daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
            http {{ access_log off; {temporaries} server {{ listen 127.0.0.1:{self.port}; root {Path.cwd()}; }} }}""")
        return ["nginx", "-e", "stderr", "-p", ".", "-c", str(settings)]

    def begin_load(self) -> None:
        self.start_client(["wrk", "-t1", "-c20", "-d10", f"http://127.0.0.1:{self.port}/"])

    def end_load(self) -> float:
        return int(re.findall(r"(\d+) requests in", self.client.wait().output)[0])

    def stop(self) -> None:
        subprocess.run(["kill", (self.job.folder / "nginx.pid").read_text().strip()], check=True)
        self.job.wait()


def in_pairs(names: Sequence[str], measure: Callable[[Sequence[str]], Costs]) -> Costs:
    """Each profiler shares a core with its bare twin only, so that both are busy half the time."""
    return {name: cost for at in range(0, len(names), 2) for name, cost in measure(names[at:at + 2]).items()}


def load(services: Dict[str, Service], from_start: bool) -> Costs:
    def measure(names: Sequence[str]) -> Costs:
        before = {name: 0 if from_start else services[name].job.seconds() for name in names}
        for name in names:
            services[name].begin_load()
        work = {name: services[name].end_load() for name in names}
        return {name: (services[name].job.seconds() - before[name]) / work[name] for name in names}

    return in_pairs(list(services), measure)


def percent(name: str, bare: str, rounds: Sequence[Costs]) -> List[float]:
    return [100 * (each[name] / each[bare] - 1) for each in rounds]


def write_rows(work: str, rounds: Sequence[Costs], heaptrack: Optional[Costs]) -> None:
    ours = percent("heaptrend", "bare", rounds)
    row(f"{work}, added CPU", "%", ours, "limit", [1], 1)
    row("", "%", ours, "jemalloc prof", percent("prof", "jemalloc", rounds), None)
    if heaptrack:
        row("", "%", ours, "heaptrack", percent("heaptrack", "bare", [heaptrack]), None)


def compare_services(kinds: Sequence[Type[Service]]) -> None:
    """Each round has processes of its own, since where memory happens to lie changes their speed."""
    with ExitStack() as stack:
        def start(kind: Type[Service], names: Sequence[str], label: object) -> Dict[str, Service]:
            services = {}
            for name in names:
                services[name] = kind(f"{kind.__name__}-{name}-{label}", name)
                stack.callback(services[name].stop)
            return services

        groups, young, ripe = {kind: [] for kind in kinds}, {kind: [] for kind in kinds}, {}
        for kind in kinds:
            for number in range(ROUNDS):
                groups[kind].append(start(kind, RIVALS, number))
                young[kind].append(load(groups[kind][-1], from_start=True))
            ripe[kind] = time.time() + AGE
        for kind in kinds:
            heaptrack = load(start(kind, ["bare", "heaptrack"], "slow"), from_start=False)
            time.sleep(max(ripe[kind] - time.time(), 0))
            write_rows(f"{kind.title}, after {AGE} s", [load(group, from_start=False) for group in groups[kind]], heaptrack)
            row(f"{kind.title}, its first seconds", "%", percent("heaptrend", "bare", young[kind]), "limit", [1], 1)
            if kind is Redis:
                # One after the other, since servers that shared a core would wait for each other.
                pairs = [[group[name].p99_microseconds() for name in ("heaptrend", "bare")] for group in groups[kind] * 5]
                row("redis, p99 latency", "µs", [ours for ours, _ in pairs], "bare", [bare for _, bare in pairs], 1.02)


def compare_compile() -> None:
    source = Path("regex.cpp").resolve()
    source.write_text("#include <bits/stdc++.h>\n"
                      "int main(int, char **argv) { return std::regex_match(argv[0], std::regex(argv[1])); }")

    def measure(names: Sequence[str]) -> Costs:
        usages = together(names, lambda name: Job(name, ["g++", "-O2", "-S", str(source)], PROFILERS[name], CORES[0]))
        return {name: usage.seconds for name, usage in usages.items()}

    # heaptrack does not follow the driver's children, and fails on the compiler itself.
    write_rows("a C++ compile, with the report", [in_pairs(RIVALS, measure) for _ in range(ROUNDS)], None)


def main() -> None:
    compare_services([kind for kind in (Redis, Nginx, Sqlite) if wanted(kind.title)])
    if wanted("a C++ compile"):
        compare_compile()
