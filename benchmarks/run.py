"""Time each workload beside each installed peer: python benchmarks/run.py [words in a name]."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import report
from workloads import WORKLOADS

SAVE_DIGITS = """
import numpy as np, tinygrad_nn as tn
for size in (20, 28):
    X, y = tn.datasets.digits(size)
    np.save(f"digits{size}.npy", X), np.save("labels.npy", y)
"""

# A contender's module, and the packages that it needs.
CONTENDERS = {
    "auto": ("ours", []),
    "eager": ("ours", []),
    "numpy": ("ours", []),
    "numba": ("ours", ["llvmlite"]),
    "floor": ("floor", []),
    "pytorch": ("with_pytorch", ["torch"]),
    "pytorch, 1 thread": ("with_pytorch", ["torch"]),
    "jax": ("with_jax", ["jax"]),
    "keras": ("with_keras", ["keras", "jax"]),
    "scikit-learn": ("with_sklearn", ["sklearn"]),
    "autograd": ("with_autograd", ["autograd"]),
    "micrograd": ("with_micrograd", ["micrograd"]),
}


def start(name, workload, folder):
    module, _ = CONTENDERS[name]
    settings = workload.settings | ({"engine": name} if module == "ours" else {})
    environment = dict(os.environ)
    for pin in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they hold OpenBLAS to old kernels
        environment.pop(pin, None)
    if name.endswith("1 thread"):
        environment["OMP_NUM_THREADS"] = "1"
    worker = Path(__file__).with_name("worker.py").resolve()
    command = [sys.executable, worker, json.dumps([module, workload.task, settings])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=folder, env=environment, **pipes)


def run_once(process):
    print(file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise RuntimeError(f"{process.args[-1]} failed; its error is above.")
    return json.loads(line)


def measure(workload, names, repeats, folder):
    """Contenders take turns, so that a change in the machine's load falls on them all."""
    workers, records = {}, {name: {"seconds": []} for name in names}
    for repeat in range(repeats + 1):
        for name, record in records.items():
            time.sleep(0.3)  # the last contender's threads spin for a moment before they sleep
            began = time.perf_counter()
            if name not in workers:
                workers[name] = start(name, workload, folder)
            seconds, record["result"], record["peak_mb"] = run_once(workers[name])
            if workload.whole_process or workload.first_run:
                workers.pop(name).communicate()
            if workload.whole_process:
                seconds = time.perf_counter() - began
            if repeat == 0:
                record["first_run"], record["cold_process"] = seconds, time.perf_counter() - began
            else:
                record["seconds"].append(seconds)
    for process in workers.values():
        process.communicate()
    return records


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only workloads whose name holds one of these")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--skip", nargs="*", default=[], choices=CONTENDERS)
    parser.add_argument("--out", type=Path, default=Path("output"))
    options = parser.parse_args()

    missing = [
        n for n, (_, needs) in CONTENDERS.items() if not all(map(importlib.util.find_spec, needs))
    ]
    if missing:
        print(f"Not installed, so skipped: {', '.join(missing)}\n")
    results = []
    with tempfile.TemporaryDirectory() as folder:
        # Not in this process: on Linux, its peak memory would count as every worker's.
        subprocess.run([sys.executable, "-c", SAVE_DIGITS], cwd=folder, check=True)
        for workload in WORKLOADS:
            if not options.words or any(word in workload.name for word in options.words):
                names = [
                    n for n in workload.ours + workload.peers if n not in missing + options.skip
                ]
                results.append(
                    report.compare(workload, measure(workload, names, options.repeats, folder))
                )
                print(report.details(results[-1]), end="\n\n", flush=True)
    print(report.summary(results))
    report.save(results, options.out)


if __name__ == "__main__":
    main()
