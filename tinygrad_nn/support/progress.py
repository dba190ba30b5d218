"""Show progress: one bar on a screen or in a notebook, and ten plain lines when piped."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[float, str], None]


def is_notebook() -> bool:
    return "ipykernel" in type(sys.stdout).__module__


@contextmanager
def progress(total: int, unit: str, verbose: int = 1) -> Iterator[Report]:
    """Give a function `report(done, note)`. verbose: 0 shows nothing, 2 a line for each unit."""
    is_watched = sys.stdout.isatty() or is_notebook()
    if verbose == 1 and is_watched:
        from tqdm import tqdm

        layout = unit + " {n:.0f}/{total} |{bar:20}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=total, bar_format=layout, file=sys.stdout, miniters=0, nrows=2) as bar:

            def move_bar(done: float, note: str) -> None:
                bar.postfix = note or bar.postfix
                bar.update(done - bar.n)

            yield move_bar
        return

    every = 1 if verbose == 2 else math.ceil(total / 10)

    def print_line(done: float, note: str) -> None:
        if verbose and (done % every == 0 or done in (1, total)):
            print(f"{unit} {done:.0f}/{total}  {note}".rstrip(), flush=True)

    yield print_line
