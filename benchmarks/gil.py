"""Measure the share of CPU time under the GIL, which limits what threads can gain.

It needs Linux, a C compiler, and a Python that is linked to a shared libpython.
"""

import ctypes
import os
import subprocess
import tempfile
import time
from pathlib import Path

from harness import main, row, run

import xdrain

SIDE = 12_288
#: Stands in for the two calls by which C code gives up the GIL and takes it back.
CLOCK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

double seconds_without;
static __thread double since;

static double thread_seconds(void) {
    struct timespec clock;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &clock);
    return clock.tv_sec + clock.tv_nsec / 1e9;
}

void *PyEval_SaveThread(void) {
    static void *(*give_up)(void);
    if (!give_up) give_up = dlsym(RTLD_NEXT, __func__);
    since = thread_seconds();
    return give_up();
}

void PyEval_RestoreThread(void *state) {
    static void (*take_back)(void *);
    if (!take_back) take_back = dlsym(RTLD_NEXT, __func__);
    take_back(state);
    if (since) seconds_without += thread_seconds() - since;  /* The GIL guards the sum. */
    since = 0;
}
"""


def routed(folder, tile):
    without = ctypes.c_double.in_dll(ctypes.CDLL(os.environ["LD_PRELOAD"]), "seconds_without")
    xdrain.synthetic_dem(SIDE, tile_size=tile).hydro.to_zarr(folder / "dem.zarr")
    dem = xdrain.open_dem(folder / "dem.zarr")

    def write(part, name):
        part.hydro.route(1000, ground=False, tile_size=tile).hydro.to_zarr(folder / name)

    write(dem[: tile + 100, : tile + 100], "first.zarr")  # It loads the kernels.
    cpu, free = time.process_time(), without.value
    write(dem, "net.zarr")
    assert without.value > free, "this Python has no shared libpython"
    return {"share": 1 - (without.value - free) / (time.process_time() - cpu)}


def shares():
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "clock.so"))
        command = ["cc", "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", library, "-ldl"]
        subprocess.run(command, input=CLOCK, text=True, check=True)
        os.environ["LD_PRELOAD"] = library
        for tile in (1024, 2048, 4096):
            row(f"Under the GIL, in tiles of {tile}²", f"{run(routed, tile=tile)['share']:.0%}")


if __name__ == "__main__":
    main([shares])
