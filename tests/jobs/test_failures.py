"""Workers and processes that die, disks that fill, and the estimates that foresee it."""

import errno
import io
import json
import os
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, WorkerPlugin
from helpers import assert_same, contents, local_cluster, no_computing, scratch_bytes, wait_for

import xdrain
from xdrain.cli import main


def test_a_worker_killed_in_each_pass(tmp_path):
    class Assassin(WorkerPlugin):
        """Ends its worker at the second task of a stage, once."""

        def __init__(self, stage, flag):
            self.stage, self.flag, self.seen = stage, flag, 0

        def transition(self, key, start, finish, **details):
            self.seen += finish == "executing" and self.stage in str(key)
            if self.seen == 2 and not os.path.exists(self.flag):
                open(self.flag, "w").close()
                os._exit(1)

    scratch = tmp_path / "scratch"
    options = {"tile_size": 40, "cache": "disk", "scratch_dir": scratch}
    net = xdrain.synthetic_dem((160, 240), tile_size=40).hydro.route(9, **options)
    net.hydro.to_zarr(tmp_path / "expected.zarr")
    stages = ["fill_summarise", "directions_merge", "accumulate_descend", "fill_finish", "write"]
    # A cluster gives up a worker that is slow to restart, as on a busy machine.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"})
    with patient, local_cluster(silence_logs=50) as workers, Client(workers) as client:
        for stage in stages:
            client.wait_for_workers(2, 120)
            client.register_plugin(Assassin(stage, str(tmp_path / stage)), name="assassin")
            net.hydro.to_zarr(tmp_path / f"{stage}.zarr")
            assert (tmp_path / stage).exists()
            assert contents(tmp_path / f"{stage}.zarr") == contents(tmp_path / "expected.zarr")
        client.wait_for_workers(2, 120)
        assert wait_for(
            lambda: not sum(scratch_bytes(scratch, p) for p in client.run(os.getpid).values())
        )
    assert not os.listdir(scratch)


def test_scratch_is_gone_after_an_error_on_a_cluster(tmp_path, client):
    dem = xdrain.synthetic_dem(320, tile_size=40)
    dem = dem.where((dem.x < dem.x[-1]) | (dem.y > dem.y[-1]), -20_000)
    with pytest.raises(ValueError, match="not a height"):
        dem.hydro.route(tile_size=40, cache="disk", scratch_dir=tmp_path).compute()
    workers = client.run(os.getpid).values()
    assert wait_for(lambda: not sum(scratch_bytes(tmp_path, pid) for pid in workers), 10)


def test_workers_need_no_shared_scratch(client):
    """Each has its own directory, and a tile that waits on one is finished on the other."""
    from xdrain._graph.scratch import Parked, fetch, scratch_directory

    directories = client.run(scratch_directory, None)
    assert len(set(directories.values())) == 2
    dem, (here, there) = xdrain.synthetic_dem(50).compute(), directories
    parked = [client.submit(Parked, dem + i, None, workers=here) for i in range(4)]
    assert_same(client.submit(fetch, parked[0], workers=there).result(), dem + 0)


def test_a_killed_write_resumes_in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    xdrain.synthetic_dem(600).rio.to_raster("dem.tif")
    job = ["route", "dem.tif", "--threshold", "9", "--tile-size", "60", "--cache", "disk", "-q"]
    command = [sys.executable, "-m", "xdrain", *job, "--scratch-dir", "scratch", "out.zarr"]
    with subprocess.Popen(command) as process:
        assert wait_for(lambda: len(list(tmp_path.glob("out.zarr/flow_direction/*.*"))) > 20)
        process.kill()
    assert not os.listdir("scratch")
    with pytest.raises(ValueError, match="unfinished"):
        xdrain.open_dem("out.zarr")
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out.zarr/elevation/?.?")}
    subprocess.run([*command, "--resume"], check=True)
    assert kept == {path: path.stat().st_mtime_ns for path in kept} != {}
    assert main([*job, "whole.zarr"]) == 0
    assert contents("out.zarr") == contents("whole.zarr")


def test_scratch_that_fills_midway(tmp_path, monkeypatch):
    class Full(io.BytesIO):
        raw = property(lambda self: self)

        def write(self, data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("tempfile.TemporaryFile", lambda **options: Full())
    net = xdrain.synthetic_dem(200).hydro.route(tile_size=40, cache="disk", scratch_dir=tmp_path)
    with pytest.raises(OSError, match=r'cannot write scratch .*No space.*cache="evict"'):
        net.hydro.to_zarr(tmp_path / "a.zarr")
    with pytest.raises(ValueError, match="unfinished"):
        xdrain.open_dem(tmp_path / "a.zarr")


def test_scratch_that_cannot_fit_is_refused_early(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("shutil.disk_usage", lambda path: namedtuple("usage", "free")(10**8))
    net = xdrain.synthetic_dem(20_000).hydro.route()
    with no_computing(), pytest.raises(ValueError, match=r'scratch.*cache="evict"'):
        net.hydro.to_zarr(tmp_path / "a.zarr")
    with pytest.raises(ValueError, match=r'scratch.*cache="evict"'):
        net.flow_accumulation.max().compute()
    command = ["route", "synthetic:20000", str(tmp_path / "a.zarr"), "--dry-run"]
    with no_computing():
        assert (main(command), main([*command, "--cache", "evict"])) == (1, 0)
    assert capsys.readouterr().out.startswith("tiles    100\n")
    assert not os.listdir(tmp_path)


WATCHED = """
import json, sys, threading, time, pathlib, dask, psutil, xdrain
from helpers import scratch_bytes
folder = pathlib.Path(sys.argv[1])
def job(side, tile):
    with xdrain.set_options(tile_size=tile, cache=sys.argv[2], scratch_dir=folder / "scratch"):
        dem = xdrain.synthetic_dem(side)
        return dem.hydro.route(100).hydro.hand().hydro.slope().hydro.flow_accumulation(dem)
dask.config.set(num_workers=2)
job(200, 50).hydro.to_zarr(folder / "warm.zarr")
net, memory = job(4096, 1024), psutil.Process().memory_info
base, peak = memory().rss, {"memory": 0, "scratch": 0}
writer = threading.Thread(target=net.hydro.to_zarr, args=[folder / "out.zarr"])
writer.start()
while writer.is_alive():
    peak["memory"] = max(peak["memory"], memory().rss - base)
    peak["scratch"] = max(peak["scratch"], scratch_bytes(folder / "scratch"))
    time.sleep(0.01)
peak["output"] = scratch_bytes(folder / "out.zarr")
estimate = net.hydro.estimate()
print(json.dumps({name: (used, getattr(estimate, name)) for name, used in peak.items()}))
"""


@pytest.mark.skipif(not psutil.LINUX, reason="nameless files are found through /proc")
@pytest.mark.parametrize("cache", ["disk", "retain"])
def test_a_run_stays_within_its_estimate(tmp_path, cache):
    command = [sys.executable, "-c", WATCHED, tmp_path, cache]
    figures = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))
    for used, estimated in figures.values():
        assert estimated / 20 <= used <= estimated, figures


def test_an_estimate_counts_the_schedulers_threads(client):
    net = xdrain.synthetic_dem(5000).hydro.route()
    assert net.hydro.estimate().threads == 2
    with dask.config.set(scheduler="threads", num_workers=7):
        assert net.hydro.estimate().threads == 7
