"""Paced requests to a server on a Unix socket. usage: load.py PROTOCOL SOCKET SECONDS RATE"""
import functools
import os
import random
import socket
import struct
import sys
import time

protocol, path, seconds, rate = sys.argv[1], sys.argv[2], float(sys.argv[3]), float(sys.argv[4])
rng = random.Random(1)


def exchange(request):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendall(request)
        return connection.makefile("rb").read()


def http():
    reply = exchange(b"GET /rows/%d HTTP/1.0\r\n\r\n" % rng.randrange(5000))
    assert b" 200 " in reply[:16], reply[:200]


def fastcgi():
    def record(kind, body):
        return struct.pack(">BBHHH", 1, kind, 1, len(body), 0) + body

    names = {"SCRIPT_FILENAME": os.path.abspath("page.php"), "REQUEST_METHOD": "GET",
             "QUERY_STRING": "n=%d" % rng.randrange(500)}
    pairs = b"".join(bytes([len(k), len(v)]) + k.encode() + v.encode() for k, v in names.items())
    reply = exchange(record(1, b"\0\1" + bytes(6)) + record(4, pairs) + record(4, b"") + record(5, b""))
    assert b"digest" in reply, reply[:200]


@functools.cache
def lasting_connection():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    return connection


def store(template, expected):
    value = b"v" * rng.randrange(200, 4000)
    lasting_connection().sendall(template % (rng.randrange(200000), len(value), value))
    assert lasting_connection().recv(100) == expected


def memcached():
    store(b"set k%d 0 0 %d\r\n%s\r\n", b"STORED\r\n")


def redis():
    store(b"*3\r\n$3\r\nSET\r\n$7\r\nk%06d\r\n$%d\r\n%s\r\n", b"+OK\r\n")


def mariadb():
    print("CREATE TABLE IF NOT EXISTS t(k INT PRIMARY KEY, v TEXT);",
          "REPLACE INTO t VALUES(%d, repeat(md5(rand()), 12));" % rng.randrange(500),
          "SELECT count(*), max(v) FROM t WHERE k %% 7 = %d;" % rng.randrange(7), flush=True)


def sql():
    print("CREATE TABLE IF NOT EXISTS t(k INTEGER PRIMARY KEY, v); PRAGMA synchronous=OFF;",
          "REPLACE INTO t VALUES(%d, hex(randomblob(200)));" % rng.randrange(500),
          "SELECT count(*), max(v) FROM t WHERE k %% 7 = %d;" % rng.randrange(7), flush=True)


def prepare():
    print(f"PREPARE s{sent}(int) AS SELECT abalance FROM pgbench_accounts JOIN pgbench_branches USING (bid)",
          f"WHERE aid = $1; EXECUTE s{sent}({rng.randrange(1000)});", flush=True)


start, sent = time.monotonic(), 0
while (now := time.monotonic() - start) < seconds:
    while sent < now * rate:
        globals()[protocol]()
        sent += 1
    time.sleep(0.02)
