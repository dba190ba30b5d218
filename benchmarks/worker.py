"""One contender on one workload, in a process of its own. Each line of input asks for one run."""

import importlib
import json
import resource
import sys
import time

module, task, settings = json.loads(sys.argv[1])
run = getattr(importlib.import_module(f"contenders.{module}"), task)(**settings)
for _ in sys.stdin:
    start = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([seconds, result if result is None else float(result), megabytes]), flush=True)
