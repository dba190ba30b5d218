"""Have the C library reuse the memory of one step's arrays for the next step's."""

import numpy as np


def keep_freed_memory() -> None:
    """Free one large block, which is never touched and so costs nothing.

    glibc keeps free memory up to twice the largest block that it has seen freed, counting blocks
    under 32 MiB, and returns the rest to the system: see mallopt(3). Fetching those pages back in
    every step can take several times as long as the arithmetic.
    """
    np.empty(31 * 2**20, np.uint8)
