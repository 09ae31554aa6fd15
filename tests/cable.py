"""Two network namespaces, joined only by a cable that can delay, lose or drop every frame."""

import ctypes
import fcntl
import os
import queue
import random
import select
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

CLONE_NEWNET = 0x40000000
TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
SIOCSIFFLAGS, SIOCSIFADDR, UP_WITH_MULTICAST = 0x8914, 0x8916, 0x1041


class Host:
    """A thread in a namespace of its own. Sockets and processes that it makes are in that namespace too."""

    def __init__(self, address):
        self._thread = ThreadPoolExecutor(1)
        self.tap = self.run(self._enter, address)

    def run(self, function, *arguments):
        return self._thread.submit(function, *arguments).result()

    @staticmethod
    def _enter(address):
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
            raise PermissionError(os.strerror(ctypes.get_errno()))
        tap = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"cable", TAP_WITHOUT_HEADER))
        with socket.socket() as control:
            fcntl.ioctl(
                control, SIOCSIFADDR, struct.pack("16sHH4s16x", b"cable", socket.AF_INET, 0, socket.inet_aton(address))
            )
            for name in (b"lo", b"cable"):
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", name, UP_WITH_MULTICAST))
        return tap

    def close(self):
        os.close(self.tap)
        self._thread.shutdown()


class Cable:
    def __init__(self):
        self.delay, self.loss = 0.0, 0.0  # s each way, and the share of frames
        self.hosts = Host("192.168.77.1"), Host("192.168.77.2")
        self._frames, self._open = queue.SimpleQueue(), True
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._take, self._deliver)]
        for thread in self._threads:
            thread.start()

    def _take(self):
        (a, b), chance = (host.tap for host in self.hosts), random.Random(0)
        while self._open:
            for tap in select.select([a, b], [], [], 0.1)[0]:
                frame = os.read(tap, 65536)
                if chance.random() >= self.loss:
                    self._frames.put((time.monotonic() + self.delay, b if tap == a else a, frame))
        self._frames.put(None)

    def _deliver(self):
        for due, tap, frame in iter(self._frames.get, None):
            time.sleep(max(0.0, due - time.monotonic()))
            os.write(tap, frame)

    def close(self):
        self._open = False
        for thread in self._threads:
            thread.join()
        for host in self.hosts:
            host.close()
