"""Call the kernels of a step, many steps over, with helper threads for the large ones.

A step is a table. Each row holds a kernel's address, its number of parts, the row's length, and
then the kernel's `%places`. The main thread does part 0, and offers each other part in the mailbox
of one helper. It takes back what is not picked up, so it never waits for a helper that has no core.
Parts divide a kernel's results and never a sum, so the numbers do not depend on who does which.
"""

import ctypes
import functools
import itertools
import math
import os
import sys
import threading
import time
from collections.abc import Callable

import numpy as np

from tinygrad_nn.compiler.engines.native.machine import host

MOST_THREADS = 8
SECONDS_BETWEEN_TRIALS = 0.25  # a core that was asleep can take half of this to reach full speed
MAILBOX = 16  # numbers, so that each has its own cache lines: a state, a row and a step
IDLE, OFFERED, TAKEN = range(3)
SPINS = 4000  # looks at a mailbox before a thread gives way to others
PATIENCE = 20_000  # looks before a helper ends

SOURCE = f"""
define i64 @call(i64* %row, i64 %step, i64 %part, i64 %parts) nounwind {{
  %address = load i64, i64* %row
  %kernel = inttoptr i64 %address to i64 (i64*, i64, i64, i64)*
  %places = getelementptr i64, i64* %row, i64 3
  %status = tail call i64 %kernel(i64* %places, i64 %step, i64 %part, i64 %parts)
  ret i64 %status
}}

; Whether the mailbox left this state within so many looks.
define i1 @wait(i64* %box, i64 %state, i64 %looks, void ()* %yield) nounwind {{
start:
  br label %look
look:
  %turn = phi i64 [0, %start], [%next, %again], [%next, %rest]
  %now = load atomic i64, i64* %box acquire, align 8
  %has_changed = icmp ne i64 %now, %state
  br i1 %has_changed, label %done, label %again
again:
  %next = add i64 %turn, 1
  %is_long = icmp ugt i64 %turn, {SPINS}
  br i1 %is_long, label %rest, label %look
rest:
  call void %yield()
  %is_enough = icmp eq i64 %turn, %looks
  br i1 %is_enough, label %done, label %look
done:
  ret i1 %has_changed
}}

; Do the part that is on offer, unless another thread has just taken it.
define void @take(i64* %box, i64 %part) nounwind {{
  %swap = cmpxchg i64* %box, i64 {OFFERED}, i64 {TAKEN} acquire acquire
  %is_ours = extractvalue {{i64, i1}} %swap, 1
  br i1 %is_ours, label %work, label %done
work:
  %row_at = getelementptr i64, i64* %box, i64 1
  %step_at = getelementptr i64, i64* %box, i64 2
  %address = load i64, i64* %row_at
  %step = load i64, i64* %step_at
  %row = inttoptr i64 %address to i64*
  %parts_at = getelementptr i64, i64* %row, i64 1
  %parts = load i64, i64* %parts_at
  call i64 @call(i64* %row, i64 %step, i64 %part, i64 %parts)
  store atomic i64 {IDLE}, i64* %box release, align 8
  br label %done
done:
  ret void
}}

define void @help(i64* %box, i64 %part, void ()* %yield) nounwind {{
  br label %look
look:
  call void @take(i64* %box, i64 %part)
  %is_wanted = call i1 @wait(i64* %box, i64 {IDLE}, i64 {PATIENCE}, void ()* %yield)
  br i1 %is_wanted, label %look, label %done
done:
  ret void
}}

; Offer this part and the later ones, do part 0, and see that they all get done.
define i64 @share(i64* %row, i64 %step, i64 %part, i64 %parts, i64* %box, void ()* %yield)
nounwind {{
  %is_past = icmp eq i64 %part, %parts
  br i1 %is_past, label %own, label %offer
own:
  %status = tail call i64 @call(i64* %row, i64 %step, i64 0, i64 %parts)
  ret i64 %status
offer:
  %row_at = getelementptr i64, i64* %box, i64 1
  %step_at = getelementptr i64, i64* %box, i64 2
  %address = ptrtoint i64* %row to i64
  store i64 %address, i64* %row_at
  store i64 %step, i64* %step_at
  store atomic i64 {OFFERED}, i64* %box release, align 8
  %next = add i64 %part, 1
  %next_box = getelementptr i64, i64* %box, i64 {MAILBOX}
  call i64 @share(i64* %row, i64 %step, i64 %next, i64 %parts, i64* %next_box, void ()* %yield)
  call void @take(i64* %box, i64 %part)
  call i1 @wait(i64* %box, i64 {TAKEN}, i64 -1, void ()* %yield)
  ret i64 0
}}

define i64 @run(i64* %table, i64* %end, i64 %steps, i64* %boxes, void ()* %yield) nounwind {{
start:
  br label %each_row
each_row:
  %row = phi i64* [%table, %start], [%next_row, %advance]
  %step = phi i64 [0, %start], [%next_step, %advance]
  %parts_at = getelementptr i64, i64* %row, i64 1
  %parts = load i64, i64* %parts_at
  %status = call i64 @share(i64* %row, i64 %step, i64 1, i64 %parts, i64* %boxes, void ()* %yield)
  %failed = icmp ne i64 %status, 0
  br i1 %failed, label %done, label %advance
advance:
  %length_at = getelementptr i64, i64* %row, i64 2
  %length = load i64, i64* %length_at
  %after = getelementptr i64, i64* %row, i64 %length
  %is_last = icmp eq i64* %after, %end
  %next_row = select i1 %is_last, i64* %table, i64* %after
  %carry = zext i1 %is_last to i64
  %next_step = add i64 %step, %carry
  %is_over = icmp eq i64 %next_step, %steps
  br i1 %is_over, label %done, label %each_row
done:
  ret i64 %status
}}
"""


def thread_count() -> int:
    """joblib sets OMP_NUM_THREADS in its workers, so that together they just fill the cores."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, int(asked) if asked.isdecimal() else cores, MOST_THREADS))


@functools.cache
def entry_points() -> tuple[Callable[..., int], Callable[..., None], int | None]:
    """`@run` and `@help`, and the address of the system's function for giving way."""
    run, help = host().compile(SOURCE, ["run", "help"])
    if sys.platform == "win32":
        give_way = ctypes.windll.kernel32.SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    return (
        ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(run),
        ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(help),
        ctypes.cast(give_way, ctypes.c_void_p).value,
    )


class Helpers(threading.local):
    """Each caller has its own. They end when left idle, or in a fork, and are started again."""

    def __init__(self) -> None:
        self._boxes = np.full((MOST_THREADS, MAILBOX), IDLE, np.int64)
        self._threads: dict[int, threading.Thread] = {}

    def mailboxes(self, parts: int) -> int:
        """The address of the first of enough mailboxes."""
        for part in range(1, parts):
            if part not in self._threads or not self._threads[part].is_alive():
                work = functools.partial(_help, self._boxes[part], part)
                self._threads[part] = threading.Thread(target=work, daemon=True)
                self._threads[part].start()
        return self._boxes[1].ctypes.data


def _help(box: np.ndarray, part: int) -> None:
    _, help, give_way = entry_points()
    help(box.ctypes.data, part, give_way)


_helpers = Helpers()
Row = tuple[int, int, list[int]]  # a kernel's address, the most parts for it, and its places


class Table:
    """The rows of a step. `arrays` are those that the rows point into.

    Whether threads win depends on how near their cores are, and on what else is running. The
    results are the same either way, so it takes the quicker, and tries the other now and then.
    """

    def __init__(self, rows: list[Row], arrays: object) -> None:
        most_parts = max(parts for _, parts, _ in rows)
        counts = sorted({1, min(thread_count(), most_parts)}, reverse=most_parts >= MOST_THREADS)
        self._arrays, self._cells = arrays, {threads: _cells(rows, threads) for threads in counts}
        self._seconds = dict.fromkeys(counts, math.inf)  # for a step; the likelier count is first
        self._until_trial = SECONDS_BETWEEN_TRIALS

    def run(self, steps: int) -> None:
        if len(self._cells) == 1:
            self._run(steps, threads=1, boxes=0)
            return
        is_trial = self._until_trial < 0
        threads = sorted(self._seconds, key=self._seconds.__getitem__)[-1 if is_trial else 0]
        boxes = _helpers.mailboxes(threads) if threads > 1 else 0
        began = time.perf_counter()
        self._run(steps, threads, boxes)
        took = time.perf_counter() - began
        self._seconds[threads] = min(took / steps, 1.2 * self._seconds[threads])  # damp a hiccup
        wait = max(SECONDS_BETWEEN_TRIALS, 30 * took)  # so trials take a thirtieth at most
        self._until_trial = wait if is_trial else self._until_trial - took

    def _run(self, steps: int, threads: int, boxes: int) -> None:
        (run, _, give_way), cells = entry_points(), self._cells[threads]
        start = ctypes.addressof(cells)
        if length := run(start, start + ctypes.sizeof(cells), steps, boxes, give_way):
            raise IndexError(f"An index is out of bounds for an axis with size {length}.")


def _cells(rows: list[Row], threads: int) -> ctypes.Array:
    cells = [(f, min(parts, threads), 3 + len(places), *places) for f, parts, places in rows]
    return (ctypes.c_int64 * sum(map(len, cells)))(*itertools.chain(*cells))
