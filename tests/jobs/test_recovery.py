"""Checkpoints: what a resumed write and a lost worker do again, and what they must never load."""

import os
import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from distributed import Client, SchedulerPlugin, WorkerPlugin
from helpers import contents, failing, local_cluster, wait_for

import xdrain

pytestmark = pytest.mark.usefixtures("in_tmp_path")
TILES = {"tile_size": 12}
CHECKPOINTS = Path("a.zarr/.xdrain-checkpoints")


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dem(seed=0):
    return xdrain.synthetic_dem((60, 72), seed=seed, **TILES)


def net(**options):
    return dem().hydro.route(9, ground=False, **TILES, **options)


def series():
    steps = xr.DataArray([0.3, 1e-9, 7.0], dims="time")
    return (steps * dem(1)).chunk(time=3)


CALLS = {
    "route": net,
    "evicted": lambda: net(cache="evict"),
    "carve": lambda: net(depressions="carve"),
    "mfd": lambda: net(method="mfd"),
    "dinf": lambda: net(method="dinf"),
    "hand": lambda: net().hydro.hand(**TILES),
    "voids": lambda: dem().where(dem(1) % 9 > 1).hydro.fill_depressions(**TILES),
    "depressions": lambda: dem().hydro.depressions(**TILES),
    "lengths": lambda: net().hydro.flow_length(**TILES),
    "orders": lambda: net().hydro.stream_order(**TILES),
    "links": lambda: net().hydro.stream_links(**TILES),
    "basins": lambda: net().hydro.basins(**TILES),
    "series": lambda: net().flow_direction.hydro.flow_accumulation(series(), **TILES),
    "arithmetic": lambda: net().assign(depth=lambda ds: ds.elevation - dem()),
}


def interrupt(job, **options):
    """Leave a store that has all its checkpoints, and lacks a few tiles."""
    job.hydro.to_zarr("whole.zarr")
    tiles = [path for path in Path("whole.zarr").glob("*/*.*") if not path.name.startswith(".")]
    with failing(after=len(tiles) - 1), pytest.raises(OSError, match="No space"):
        job.hydro.to_zarr("a.zarr", **options)
    for tile in [*Path("a.zarr").glob("*/0.0"), *Path("a.zarr").glob("*/0.0.0")]:
        tile.unlink()


def stages_run(work):
    names = Counter()
    with Callback(pretask=lambda key, *_: names.update([str(key)])):
        work()
    return " ".join(names)


@pytest.mark.parametrize("call", CALLS)
def test_a_resumed_write_merges_nothing_and_leaves_no_checkpoint(call):
    interrupt(CALLS[call]())
    assert any(CHECKPOINTS.iterdir())
    stages = stages_run(lambda: CALLS[call]().hydro.to_zarr("a.zarr", resume=True))
    assert "_descend" in stages
    assert "_merged" not in stages
    assert contents("a.zarr") == contents("whole.zarr")
    assert not CHECKPOINTS.exists()


@pytest.mark.parametrize(
    "tiles", [(1, 5), (5, 1), (5, 5), (9, 9), (2, 9), (17, 1), (5, 13)], ids=str
)
def test_a_lone_tile_in_a_corner_has_its_checkpoint_too(tiles):
    shape = [side * 12 for side in tiles]
    job = xdrain.synthetic_dem(shape, **TILES).hydro.route(9, ground=False, **TILES)
    interrupt(job)
    Path("a.zarr/streams/{}.{}".format(*(side - 1 for side in tiles))).unlink(missing_ok=True)
    assert "_merged" not in stages_run(lambda: job.hydro.to_zarr("a.zarr", resume=True))
    assert contents("a.zarr") == contents("whole.zarr")
    np.testing.assert_array_equal(xr.open_zarr("a.zarr").streams, job.streams)


def test_another_process_finds_the_checkpoints():
    dem().hydro.to_cog("dem.tif")
    interrupt(xdrain.open_dem("dem.tif").hydro.route(9, **TILES))
    script = """
import xdrain
from dask.callbacks import Callback
with Callback(pretask=lambda key, *_: print(key)):
    xdrain.open_dem("dem.tif").hydro.route(9, tile_size=12).hydro.to_zarr("a.zarr", resume=True)
"""
    stages = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "_descend" in stages
    assert "_merged" not in stages
    assert contents("a.zarr") == contents("whole.zarr")


def test_an_added_variable_keeps_its_checkpoints_with_it():
    for name in ("a.zarr", "b.zarr"):
        dem().rename("dem").hydro.to_zarr(name)
    net().hydro.to_zarr("b.zarr", mode="a")
    with failing(after=100), pytest.raises(OSError, match="No space"):
        net().hydro.to_zarr("a.zarr", mode="a")
    assert "_merged" not in stages_run(lambda: net().hydro.to_zarr("a.zarr", mode="a", resume=True))
    assert contents("a.zarr") == contents("b.zarr")


def test_a_store_inside_the_folder_keeps_its_own_checkpoints():
    interrupt(net())
    theirs = Path("a.zarr/inner.zarr/.xdrain-checkpoints/theirs")
    theirs.parent.mkdir(parents=True)
    theirs.write_text("kept")
    net().hydro.to_zarr("a.zarr", resume=True)
    assert theirs.read_text() == "kept"


@pytest.mark.parametrize("options", [{"overwrite": True}, {}])
def test_only_a_resumed_write_loads_checkpoints(options):
    interrupt(net())
    for file in CHECKPOINTS.iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(OSError, match=r"is damaged.*overwrite=True"):
        net().hydro.to_zarr("a.zarr", resume=True)
    net().hydro.to_zarr("a.zarr", **options)
    assert contents("a.zarr") == contents("whole.zarr")


def test_checkpoints_of_another_job_are_not_loaded():
    """dask's keys are the same, and only the attrs differ."""
    interrupt(net())
    left = dict.fromkeys(CHECKPOINTS.iterdir(), b"of another job")
    other = net().assign_attrs(title="other")
    other.hydro.to_zarr("other.zarr")
    for folder in Path("a.zarr"), Path("whole.zarr"):
        folder.rename(f"old-{folder}")
    interrupt(other)
    for file in CHECKPOINTS.iterdir():
        file.unlink()
    for file, content in left.items():
        file.write_bytes(content)
    other.hydro.to_zarr("a.zarr", resume=True)
    assert contents("a.zarr") == contents("other.zarr")


def test_a_checkpoint_is_only_data():
    class Maker:
        def __reduce__(self):
            return os.mkdir, ("made",)

    interrupt(net())
    for file in CHECKPOINTS.iterdir():
        file.write_bytes(pickle.dumps([np.zeros(1), Maker()]))
    with pytest.raises(OSError, match="mkdir is not data"):
        net().hydro.to_zarr("a.zarr", resume=True)
    assert not os.path.exists("made")


def test_answers_of_other_types_travel_without_a_checkpoint(monkeypatch):
    """As do those of users' own sweeps, if they have classes of their own."""
    net().hydro.to_zarr("expected.zarr")
    monkeypatch.setattr("xdrain._graph.recovery._OF_NUMPY", set())
    interrupt(net())
    assert "fill_merged" in stages_run(lambda: net().hydro.to_zarr("a.zarr", resume=True))
    assert contents("a.zarr") == contents("whole.zarr") == contents("expected.zarr")


class Runs(SchedulerPlugin):
    name = "runs"

    def __init__(self):
        self.of_task = Counter()

    def transition(self, key, start, finish, *args, **details):
        self.of_task[key] += (start, finish) == ("processing", "memory")


def test_a_killed_worker_repeats_no_merge_and_needs_no_credentials(port, tmp_path, request):
    class Assassin(WorkerPlugin):
        """Ends one worker amid the last pass."""

        seen = 0

        def transition(self, key, start, finish, **details):
            self.seen += finish == "executing" and "accumulate_finish" in str(key)
            if self.seen == 2 and not os.path.exists(flag):
                open(flag, "w").close()
                os._exit(1)

    flag = str(tmp_path / "killed")
    net().hydro.to_zarr("whole.zarr")
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"})
    with patient, local_cluster(silence_logs=50) as workers, Client(workers) as client:
        homes = client.run(lambda dask_worker: os.chdir(dask_worker.local_directory) or os.getcwd())
        assert len(set(homes.values())) == 2
        files, bucket = request.getfixturevalue("bucket")
        assert not any(client.run(os.getenv, "AWS_SECRET_ACCESS_KEY").values())
        client.register_plugin(Assassin(), name="assassin")
        client.register_plugin(Runs())
        net(cache="disk").hydro.to_zarr(f"{bucket}/a.zarr")
        runs = workers.scheduler.plugins["runs"].of_task
        assert wait_for(lambda: not workers.scheduler.tasks, 10)
    assert os.path.exists(flag)
    again = " ".join(str(key) for key, count in runs.items() if count > 1)
    assert again
    assert "fill_merge" not in again
    assert "directions_merge" not in again
    files.get(f"{bucket}/a.zarr", "a.zarr", recursive=True)
    assert contents("a.zarr") == contents("whole.zarr")


@pytest.fixture
def strict_cluster():
    """Its scheduler and workers check their own state at each step."""
    checks = {"distributed.scheduler.validate": True, "distributed.worker.validate": True}
    with dask.config.set(checks), local_cluster(3, processes=False) as workers, Client(workers):
        yield workers


@pytest.mark.parametrize("share", [0.4, 0.7, 0.9])
def test_the_cluster_forgets_all_after_a_loss(strict_cluster, share, monkeypatch, capsys):
    class Loser(SchedulerPlugin):
        left = None

        def transition(self, key, start, finish, *args, worker=None, **details):
            if (start, finish) == ("processing", "memory"):
                self.left = (self.left or int(share * len(scheduler.tasks))) - 1 or -1
                if self.left == -1:
                    scheduler.loop.add_callback(scheduler.remove_worker, worker, stimulus_id="lost")

    scheduler = strict_cluster.scheduler
    with dask.config.set(scheduler="sync"):
        net().hydro.to_zarr("whole.zarr")
    scheduler.add_plugin(Loser())
    monkeypatch.setattr("xdrain._graph.running.is_watched", lambda: True)
    net().hydro.to_zarr("a.zarr", progress=True)
    assert "100%" in capsys.readouterr().err
    assert len(scheduler.workers) == 2
    assert contents("a.zarr") == contents("whole.zarr")
    left = [one for one in strict_cluster.workers.values() if one.address in scheduler.workers]
    assert wait_for(lambda: not (scheduler.tasks or any(one.state.tasks for one in left)), 10)


def test_writes_of_one_result_share_no_checkpoint(strict_cluster):
    """The second needs answers again after the first has finished, and deleted its own."""
    job, scheduler = net(), strict_cluster.scheduler
    with dask.config.set(scheduler="sync"):
        job.hydro.to_zarr("whole.zarr")
    scheduler.add_plugin(runs := Runs())
    with ThreadPoolExecutor() as pool:
        first = pool.submit(job.hydro.to_zarr, "a.zarr")
        assert wait_for(lambda: any("accumulate_merge" in str(key) for key in runs.of_task.copy()))
        job.hydro.to_zarr("b.zarr")
        first.result()
    assert len({key[0] for key in runs.of_task if key[0].startswith("save_fill")}) == 2
    assert contents("a.zarr") == contents("b.zarr") == contents("whole.zarr")
