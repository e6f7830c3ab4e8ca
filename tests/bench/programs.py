"""The CPU time that each profiler adds to real programs, from their start to its report."""
import re
import socket
import subprocess
import time
from pathlib import Path
from typing import Callable, Dict, List, Sequence, Tuple

from harness import CORES, PROFILERS, ROUNDS, Job, row, together, wanted

Measure = Callable[[Sequence[str]], Dict[str, float]]

SQL = """create table t(id integer primary key, name text, score real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 1500000)
insert into t select i, hex(i * 2654435761 % 4294967296), i % 977 from n;
create index by_name on t(name);
select count(*) from (select substr(name, 1, 7), group_concat(id) from t group by 1);
select count(*) from t a join t b on a.name = b.name where upper(a.name) like '%33%';"""

PYTHON = """import ast, inspect, json, argparse, typing
for _ in range(25):
    for module in argparse, typing:
        tree = ast.parse(inspect.getsource(module))
        compile(tree, "-", "exec")
        json.loads(json.dumps(ast.unparse(tree).split()))"""

CXX = """#include <bits/stdc++.h>
int main(int, char **argv) { return std::regex_match(argv[0], std::regex(argv[1])); }"""

NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .; server {{ listen 127.0.0.1:{port}; root {root}; }} }}"""


def batch(command: List[str]) -> Measure:
    def measure(names: Sequence[str]) -> Dict[str, float]:
        usages = together(names, lambda name: Job(name, command, PROFILERS[name], CORES[0]))
        return {name: usage.seconds for name, usage in usages.items()}
    return measure


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def await_port(port: int) -> None:
    for _ in range(400):
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError(f"nothing listens on {port}")


def serve(names: Sequence[str], server: Callable[[int], List[str]], client: Callable[[int], List[str]],
          stop: Callable[[Job, int], None]) -> Dict[str, Tuple[float, str]]:
    """Returns each server's CPU seconds, and what its client printed."""
    ports = {name: free_port() for name in names}
    servers = {name: Job(name, server(ports[name]), PROFILERS[name], CORES[0]) for name in names}
    try:
        for port in ports.values():
            await_port(port)
        loads = together(names, lambda name: Job(f"{name}-load", client(ports[name]), core=CORES[-1]))
    finally:
        for name in names:
            stop(servers[name], ports[name])
    return {name: (servers[name].wait().seconds, loads[name].output) for name in names}


def serve_redis(names: Sequence[str], load: List[str]) -> Dict[str, Tuple[float, str]]:
    def stop(_: Job, port: int) -> None:
        subprocess.run(["redis-cli", "-p", str(port), "shutdown", "nosave"], check=False)

    return serve(names, lambda port: ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""],
                 lambda port: ["redis-benchmark", "-p", str(port), "-r", "100000", "--csv", *load], stop)


def redis(names: Sequence[str]) -> Dict[str, float]:
    results = serve_redis(names, ["-t", "set,get,lpush,lpop", "-n", "150000"])
    return {name: seconds for name, (seconds, _) in results.items()}


def nginx(names: Sequence[str]) -> Dict[str, float]:
    def server(port: int) -> List[str]:
        Path("index.html").write_text("x" * 2000)
        Path(f"{port}.conf").write_text(NGINX.format(port=port, root=Path.cwd()))
        return ["/usr/sbin/nginx", "-e", "stderr", "-p", ".", "-c", str(Path(f"{port}.conf").resolve())]

    def stop(job: Job, _: int) -> None:
        subprocess.run(["kill", (job.folder / "nginx.pid").read_text().strip()], check=False)

    results = serve(names, server, lambda port: ["wrk", "-t1", "-c20", f"-d{3 * len(names)}", f"http://127.0.0.1:{port}/"], stop)
    # wrk runs for a time and not a count, so this is for a million requests.
    return {name: seconds / int(re.findall(r"(\d+) requests in", output)[0]) * 1e6 for name, (seconds, output) in results.items()}


def compare(work: str, measure: Measure) -> None:
    if not wanted(work):
        return
    rounds = [measure(["bare", "heaptrend", "jemalloc", "prof"]) for _ in range(ROUNDS)]

    def percent(name: str, bare: str, among: List[Dict[str, float]]) -> List[float]:
        return [100 * (each[name] / each[bare] - 1) for each in among]

    ours = percent("heaptrend", "bare", rounds)
    row(f"{work}, added CPU", "%", ours, "limit", [1], 1)
    row("", "%", ours, "jemalloc prof", percent("prof", "jemalloc", rounds), None)
    row("", "%", ours, "heaptrack", percent("heaptrack", "bare", [measure(["bare", "heaptrack"])]), None)


def redis_latency() -> None:
    """One after the other, since servers that shared a core would wait for each other."""
    def p99(name: str) -> float:
        output = serve_redis([name], ["-t", "set", "-n", "200000"])[name][1]
        return 1000 * float(output.splitlines()[-1].split(",")[6].strip('"'))

    rounds = [(p99("heaptrend"), p99("bare")) for _ in range(2 * ROUNDS)]
    row("redis, p99 latency", "µs", [ours for ours, _ in rounds], "bare", [bare for _, bare in rounds], 1.02)


def main() -> None:
    Path("regex.cpp").write_text(CXX)
    compare("redis under redis-benchmark", redis)
    if wanted("redis, p99 latency"):
        redis_latency()
    compare("nginx under wrk", nginx)
    compare("sqlite3", batch(["sqlite3", ":memory:", SQL]))
    compare("Python", batch(["/usr/bin/python3", "-c", PYTHON]))
    # heaptrack does not follow the driver's children, so this is the compiler itself.
    plan = subprocess.run(["g++", "-###", "-O2", "-S", str(Path("regex.cpp").resolve())], capture_output=True, text=True, check=True)
    compiler = next(line for line in plan.stderr.splitlines() if "cc1plus" in line)
    compare("a C++ compile", batch([word.strip('"') for word in compiler.split()]))
