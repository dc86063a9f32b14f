"""Makes ``time.sleep`` work under libfaketime. Python imports this file when it starts.

Python sleeps until a time on the monotonic clock. libfaketime 0.9 shifts that time even when it is
told to leave the monotonic clock alone, and the call fails. It does not touch a wait for a lock.
"""

import threading
import time


def sleep(seconds):
    threading.Event().wait(seconds)


time.sleep = sleep
