"""With this folder on PYTHONPATH, Python loses the features that it does not have on Windows."""

import asyncio
import os
import signal
import socket
import subprocess
import sys

import psutil
from twisted.internet import posixbase, unix  # noqa: F401 - unix needs what is removed below

KILL = int(signal.SIGKILL)
MISSING = {
    os: "fork forkpty wait3 wait4 killpg setsid setpgid getpgid getpgrp getloadavg mkfifo",
    signal: "SIGHUP SIGKILL SIGSTOP SIGUSR2 SIGALRM alarm setitimer pthread_kill",
    socket: "send_fds recv_fds",
    posixbase.PosixReactorBase: "adoptStreamPort",
    asyncio.SelectorEventLoop: "_make_subprocess_transport",
}
for owner, names in MISSING.items():
    for name in names.split():
        if hasattr(owner, name):
            delattr(owner, name)
sys.modules["resource"] = sys.modules["uvloop"] = None

# On Windows, ending another process always kills it without running its signal handlers.
send = os.kill
os.kill = lambda pid, number: send(pid, number and KILL)
for kind in (psutil.Process, subprocess.Popen):
    kind.kill = kind.terminate
psutil.LINUX = False

# filelock and Twisted have Windows code that cannot run here, so they import fcntl before it goes.
import filelock  # noqa: E402, F401

sys.modules["fcntl"] = None
