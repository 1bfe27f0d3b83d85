"""Count the tasks that a lost worker, and an interrupted write, make run again."""

from collections import Counter
from contextlib import suppress
from itertools import count

import dask
import xarray as xr
from dask.callbacks import Callback
from distributed import Client, LocalCluster, SchedulerPlugin
from harness import main, row, run

import xdrain

TILE, TILES, WORKERS = 128, 16, 16


def job():
    dem = xdrain.synthetic_dem(TILE * TILES, tile_size=TILE)
    net = dem.hydro.route(1000, tile_size=TILE)
    return net.hydro.hand(tile_size=TILE)


class Runs(SchedulerPlugin):
    """Counts each task's runs. After ``lose_at`` in all, it drops a worker with its results."""

    name = "runs"

    def __init__(self, lose_at):
        self.lose_at, self.of_task, self.total = lose_at, Counter(), 0

    def start(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *args, worker=None, **details):
        if (start, finish) == ("processing", "memory"):
            self.of_task[key] += 1
            self.total += 1
            if self.total == self.lose_at:
                scheduler = self.scheduler
                scheduler.loop.add_callback(scheduler.remove_worker, worker, stimulus_id="lost")


def on_workers(folder, lose_at):
    """The workers share a process, since 16 would not fit. Each has its own results."""
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"processes": False, "silence_logs": 50, **loopback}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(Runs(lose_at))
        job().hydro.to_zarr(f"{folder}/net.zarr")
        runs = cluster.scheduler.plugins["runs"]
        assert len(cluster.scheduler.workers) == WORKERS - bool(lose_at)
    require_whole(folder)
    return {"tasks": len(runs.of_task), "again": runs.total - len(runs.of_task)}


def require_whole(folder):
    with dask.config.set(scheduler="threads"):
        job().hydro.to_zarr(f"{folder}/expected.zarr")
        found, expected = (xr.open_zarr(f"{folder}/{name}.zarr") for name in ("net", "expected"))
        xr.testing.assert_identical(found, expected)


def lost():
    tasks = run(on_workers, lose_at=0)["tasks"]
    for share in (0.5, 0.7, 0.9):
        again = [run(on_workers, lose_at=int(share * tasks))["again"] / tasks for _ in range(3)]
        row(
            f"One of {WORKERS} workers is lost at {share:.0%}: tasks that run again, of {tasks}",
            f"{min(again):.0%} to {max(again):.0%}",
        )


def tasks_run(store, stop_at=None, **options):
    """Return how many tasks ran, or were let run, to write the job."""
    ended = count(1)

    def counting(*_):
        if next(ended) == stop_at:
            raise KeyboardInterrupt

    with Callback(posttask=counting), suppress(KeyboardInterrupt):
        job().hydro.to_zarr(store, **options)
    return next(ended) - 1


def interrupted(folder, share):
    with dask.config.set(scheduler="synchronous"):
        whole = tasks_run(f"{folder}/whole.zarr")
        tasks_run(f"{folder}/net.zarr", stop_at=int(share * whole))
        rest = tasks_run(f"{folder}/net.zarr", resume=True)
    require_whole(folder)
    return {"share": rest / whole}


def resumed():
    for share in (0.9, 0.95, 0.99):
        rest = run(interrupted, share=share)["share"]
        row(f"Resumed at {share:.0%}: tasks, against a whole run", f"{rest:.0%}")


if __name__ == "__main__":
    main([lost, resumed])
