"""Time and memory, of this process together with all that it starts."""

import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import psutil


class Meter:
    """Adds up the stages that it times. Pages that processes share count once in each."""

    def __init__(self):
        self.seconds, self.last, self.peak, self._peak, self._cpu = 0.0, 0.0, 0, 0, {}
        threading.Thread(target=self._watch, daemon=True).start()

    def __call__(self, name, work):
        self._peak = 0
        cpu, here, wall = self._sample(), time.process_time(), time.perf_counter()
        result = work()
        self.last, here = time.perf_counter() - wall, time.process_time() - here
        cpu = self._sample() - cpu
        self.seconds, self.peak = self.seconds + self.last, max(self.peak, self._peak)
        print(
            f"{name:36}{self.last:7.1f} s{cpu:7.1f} CPU-s ({here:5.1f} here)"
            f"{self._peak / 1e9:6.1f} GB",
            flush=True,
        )
        return result

    def __str__(self):
        return f"{self.seconds:.1f} s in all, {self.peak / 1e9:.1f} GB at the peak"

    def _watch(self):
        while True:
            self._sample()
            time.sleep(0.5)

    def _sample(self):
        memory = 0
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                memory += process.memory_info().rss
                self._cpu[process] = sum(process.cpu_times()[:2])
        self._peak = max(self._peak, memory)
        return sum(list(self._cpu.values()))


def command(*arguments):
    """Run ``agentlab`` in a process of its own, as a schedule does."""
    line = [sys.executable, "-m", "agentlab", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.stderr:
        print(done.stderr, file=sys.stderr)
    return done.returncode


def milliseconds(work, inputs):
    times = []
    for one in inputs:
        start = time.perf_counter()
        work(one)
        times.append(1000 * (time.perf_counter() - start))
    return f"median {np.median(times):.0f} ms, p99 {np.percentile(times, 99):.0f} ms"
