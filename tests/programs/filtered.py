"""Runs a command as SystemCallFilter= does: any call that standard input does not name kills it.

usage: filtered.py COMMAND... <CALLS
"""
import ctypes
import os
import sys

KILL_PROCESS, ALLOW = ctypes.c_uint32(0x80000000), ctypes.c_uint32(0x7FFF0000)

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(KILL_PROCESS))
for name in sys.stdin.buffer.read().split():
    # Some are other machines' calls.
    if (number := seccomp.seccomp_syscall_resolve_name(name)) >= 0:
        assert seccomp.seccomp_rule_add(rules, ALLOW, number, 0) == 0
assert seccomp.seccomp_load(rules) == 0
os.execvp(sys.argv[1], sys.argv[1:])
