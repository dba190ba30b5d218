"""Call the kernels of a step, many steps over, with helper threads for the large ones.

A step is a table. Each row holds a kernel's address, its number of parts, the row's length, and
then the kernel's `%places`. The main thread does part 0, and offers each other part in the mailbox
of one helper. It takes back what is not picked up, so it never waits for a helper that has no core.
Parts divide a kernel's results and never a sum, so the numbers do not depend on who does which.
"""

import ctypes
import functools
import os
import sys
import threading

import numpy as np

from tinygrad_nn.compiler.engines.native.machine import host

MOST_THREADS = 8
MAILBOX = 16  # numbers, so that each has its own cache lines: a state, a row and a step
IDLE, OFFERED, TAKEN, CLOSED = range(4)

SOURCE = f"""
define i64 @call(i64* %row, i64 %step, i64 %part, i64 %parts) nounwind {{
  %address = load i64, i64* %row
  %kernel = inttoptr i64 %address to i64 (i64*, i64, i64, i64)*
  %places = getelementptr i64, i64* %row, i64 3
  %status = tail call i64 %kernel(i64* %places, i64 %step, i64 %part, i64 %parts)
  ret i64 %status
}}

; Spin while the mailbox is in this state. After a moment, let other threads have the core.
define i64 @wait(i64* %box, i64 %state, void ()* %yield) nounwind {{
start:
  br label %look
look:
  %turn = phi i64 [0, %start], [%next, %again], [%next, %rest]
  %now = load atomic i64, i64* %box acquire, align 8
  %is_same = icmp eq i64 %now, %state
  br i1 %is_same, label %again, label %done
again:
  %next = add i64 %turn, 1
  %is_long = icmp ugt i64 %turn, 4000
  br i1 %is_long, label %rest, label %look
rest:
  call void %yield()
  br label %look
done:
  ret i64 %now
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
  %state = call i64 @wait(i64* %box, i64 {IDLE}, void ()* %yield)
  call void @take(i64* %box, i64 %part)
  %is_closed = icmp eq i64 %state, {CLOSED}
  br i1 %is_closed, label %done, label %look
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
  call i64 @wait(i64* %box, i64 {TAKEN}, void ()* %yield)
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
    return max(1, min(cores, int(asked) if asked.isdecimal() else MOST_THREADS))


class Driver:
    def __init__(self) -> None:
        run, help = host().compile(SOURCE, ["run", "help"])
        self._run = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(run)
        self._help = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(help)
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        self._yield = ctypes.cast(give_way, ctypes.c_void_p).value

    def run(self, start: int, end: int, steps: int, threads: int) -> None:
        """Run the table between two addresses. No helper outlives the call, so forks are safe."""
        if threads == 1:
            length = self._run(start, end, steps, 0, 0)
        else:
            boxes = np.full((threads, MAILBOX), IDLE, np.int64)
            try:
                for part in range(1, threads):
                    threading.Thread(
                        target=self._serve, args=(boxes[part], part), daemon=True
                    ).start()
                length = self._run(start, end, steps, boxes[1].ctypes.data, self._yield)
            finally:
                boxes[:, 0] = CLOSED
        if length:
            raise IndexError(f"An index is out of bounds for an axis with size {length}.")

    def _serve(self, box: np.ndarray, part: int) -> None:
        self._help(box.ctypes.data, part, self._yield)


driver = functools.cache(Driver)
