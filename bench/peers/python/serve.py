"""Runs one tool's versions of one workload on request: serve.py TOOL WORKLOAD ITEMS.

It works in the job's folder. Its first line names the variants. Each variant's name that it then
reads is answered with the seconds of one run, once the results are saved as the job saves them.
"""

import importlib
import json
import sys
import time


def say(**message):
    print(json.dumps(message), flush=True)


def measure(run):
    import numpy as np

    cpu, wall = time.process_time(), time.perf_counter()
    results = run()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    for name, result in results.items():
        # Rows may come as a list of chunks, so that no tool is charged for joining them.
        np.save(name, np.concatenate(result) if isinstance(result, list) else result)
    say(CPU=cpu, Wall=wall)


def main(tool, workload, items):
    peer = importlib.import_module("with_" + tool)
    variants = peer.variants(getattr(peer, workload), int(items))
    say(Version=importlib.import_module(tool).__version__, Variants=list(variants))
    for line in sys.stdin:
        measure(variants[line.strip()])


if __name__ == "__main__":
    main(*sys.argv[1:])
