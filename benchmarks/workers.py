"""Contenders run as long-lived processes, so that they can take turns without paying for start-up each time."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent


class Worker:
    def __init__(self, python, script, **environment):
        self.process = subprocess.Popen(
            [python, str(HERE / script)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        )

    def __call__(self, function, **arguments):
        print(json.dumps([function, arguments]), file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("RESULT "):
                return json.loads(line.removeprefix("RESULT "))
        raise RuntimeError(f"{self.process.args[1]} stopped")


def serve(*functions):
    """The worker's side."""
    named = {function.__name__: function for function in functions}
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print("\nRESULT", json.dumps(named[function](**arguments)), flush=True)


def median_seconds(action, repeats, warm_up=2):
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def print_table(header, rows):
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
