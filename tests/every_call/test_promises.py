"""Exact, lazy and bounded: the tests that every raster call shares."""

import gc
import sys
import threading
from contextlib import suppress

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from calls import CALLS, OTHERS
from dask.callbacks import Callback
from held import most_held
from helpers import (
    CACHES,
    assert_cells,
    assert_same,
    counted,
    dems,
    in_turns,
    no_computing,
    scratch_bytes,
    tilings,
)
from hypothesis import given, settings

import xdrain
from xdrain._graph.scratch import Parked

every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture(scope="module")
def terrain():
    """Whole metres, so with wide flats, and with a void and a coast."""
    dem = xdrain.synthetic_dem((90, 110), seed=3).compute()
    dem = dem.copy(data=np.round(dem.values))
    dem[30:36, 28:40] = dem[70:, :15] = np.nan
    return dem


def test_every_public_call_is_under_these_tests():
    assert {name.partition("-")[0] for name in CALLS} == {*xdrain.__all__, "apply"} - OTHERS


@every_call
@settings(max_examples=settings().max_examples // 6)
@given(dem=dems(longest=10), options=tilings)
def test_tiled_equals_in_memory(call, dem, options):
    with xdrain.set_options(**options), dask.config.set(scheduler="sync"):
        tiled = call(dem.chunk(4)).compute()
    assert_same(tiled, call(dem))


@pytest.mark.parametrize(("name", "cache"), in_turns(CALLS, CACHES))
def test_a_cluster_gives_the_same(name, cache, terrain, client):
    with xdrain.set_options(tile_size=(45, 37), cache=cache):
        result = CALLS[name](terrain.chunk())
    assert_same(result, CALLS[name](terrain))


@every_call
def test_flipped_and_transposed_input_gives_the_flipped_and_transposed_result(call, terrain):
    def turned(array):
        return array.isel(y=slice(None, None, -1), x=slice(None, None, -1)).transpose(..., "x", "y")

    expected = turned(call(terrain))
    assert_same(call(turned(terrain)), expected)
    with xdrain.set_options(tile_size=(50, 40)):
        assert_same(call(turned(terrain).chunk()), expected)


@every_call
def test_other_dimensions_are_independent_slices(call, terrain):
    members = [terrain, terrain.copy(data=terrain.values[::-1, ::-1])]
    stack = xr.concat(members, "member").transpose("y", "member", "x")
    with xdrain.set_options(tile_size=60):
        results = call(stack), call(stack.chunk()).compute()
    for result in results:
        for i, member in enumerate(members):
            assert_same(result.isel(member=i), call(member))


@every_call
def test_building_reads_no_cell(call, terrain):
    dem, reads = counted(terrain, 30)
    with no_computing(), xdrain.set_options(tile_size=30):
        result = call(dem)
    assert dask.is_dask_collection(result)
    assert not reads


def tiles_held_by(call, cache, tiles, side=96):
    with xdrain.set_options(tile_size=side, cache=cache):
        result = call(xdrain.synthetic_dem(side * tiles))
    arrays = result.data_vars.values() if isinstance(result, xr.Dataset) else [result]
    return most_held(*arrays, side=side)


@every_call
def test_few_tiles_are_held(call):
    assert tiles_held_by(call, "disk", tiles=6) <= 8  # Of 36.


@pytest.mark.parametrize(("name", "where"), in_turns(CALLS, ["cluster", "evicted"]))
def test_few_tiles_are_held_elsewhere(name, where, request):
    if where == "cluster":
        request.getfixturevalue("client")
    cache = "evict" if where == "evicted" else "disk"
    assert tiles_held_by(CALLS[name], cache, tiles=5) <= 8  # Of 25.


def test_retained_tiles_are_counted_as_held():
    dem = xdrain.synthetic_dem(1024, tile_size=128)
    assert most_held(dem.hydro.fill_depressions(tile_size=128, cache="retain"), side=128) >= 64


RESHAPED = {
    "sliced": lambda dem: dem[5:, 7:],
    "squeezed": lambda dem: dem.expand_dims("band").squeeze(),
    "flipped": lambda dem: dem[::-1] * 2,
    "small-chunks": lambda dem: dem.chunk(32),
}


@pytest.mark.parametrize(("how", "cache"), in_turns(RESHAPED, ["evict", "disk"]))
def test_reshaped_input_is_not_held(how, cache):
    dem = RESHAPED[how](xdrain.synthetic_dem(1536, tile_size=128))
    net = dem.hydro.route(100, tile_size=128, cache=cache)
    assert most_held(*net.values(), side=128) <= 36  # Of 144.


@pytest.mark.parametrize("write", [xr.Dataset.to_zarr, xdrain.to_zarr])
@pytest.mark.parametrize(("cache", "most"), [("disk", 1), ("retain", 1), ("evict", 8)])
def test_writing_all_of_route_reads_each_tile_a_fixed_number_of_times(
    terrain, tmp_path, cache, most, write
):
    dem, reads = counted(terrain, 30)
    write(dem.hydro.route(10, tile_size=30, cache=cache), tmp_path / "net.zarr")
    assert len(reads) == 12
    assert set(reads.values()) == {most + 1}  # The one more is for the ground.


def test_no_task_gathers_every_rim():
    net = xdrain.synthetic_dem(1600, tile_size=50).hydro.route(10, tile_size=50)
    needs = net.streams.data.dask.get_all_dependencies().values()
    assert max(map(len, needs)) <= 16  # A block's parts, of 1024 tiles.


def test_route_and_its_write_take_few_tasks(tmp_path):
    net, tasks = xdrain.synthetic_dem(400, tile_size=50).hydro.route(10, tile_size=50), []
    with Callback(pretask=lambda key, *rest: tasks.append(key)):
        net.hydro.to_zarr(tmp_path / "net.zarr")
    assert len(tasks) <= 15 * 64 + 3 * 4  # And a checkpoint for each sweep and block.


def test_a_graph_with_one_root_gives_the_same(terrain, scheduler, monkeypatch):
    monkeypatch.setattr("xdrain._graph.builder._MANY_TILES", 1)
    with xdrain.set_options(tile_size=30, cache="disk"):
        lazy = terrain.chunk(30).hydro.slope(), terrain.chunk(30).hydro.route(5)
    assert_same(lazy[0], terrain.hydro.slope())
    assert_same(lazy[1], terrain.hydro.route(5))


def test_the_scheduler_knows_the_size_of_a_parked_tile_and_workers_do_not_spill_it(client):
    parked = client.submit(lambda: Parked(np.ones(10**6), None), pure=False)
    assert parked.exception() is None
    assert 10**6 < client.nbytes([parked.key], summary=False)[parked.key] < 10**7
    weights = client.run(lambda dask_worker: dask_worker.data.fast.weights.get(parked.key, 0))
    assert 0 < sum(weights.values()) < 10**4


def test_parked_tiles_stay_on_their_workers(client, tmp_path):
    def moved(dask_worker):
        transfers = dask_worker.transfer_incoming_log
        return {key for transfer in transfers for key in transfer["keys"]}

    with xdrain.set_options(tile_size=128, cache="disk"):
        net = xdrain.synthetic_dem(1024, seed=16).hydro.route(10)
    before = set().union(*client.run(moved).values())
    net.hydro.to_zarr(tmp_path / "net.zarr")
    names = [key[0] for key in set().union(*client.run(moved).values()) - before]
    assert any("_summary" in name or "_merged" in name for name in names)
    assert sum("_summarise" in name or "_finish" in name for name in names) < 0.1 * 6 * 64


def test_equal_calls_share_their_tasks(terrain):
    dem = terrain.chunk(30)
    names = [dem.hydro.route(n).streams.data.name for n in (5, 5, 6)]
    assert names[0] == names[1] != names[2]


@pytest.mark.parametrize("fails", [False, True])
def test_scratch_is_used_and_then_gone(terrain, tmp_path, fails, one_thread):
    sizes, lock = [], threading.Lock()

    def watch(tile):
        with lock:
            sizes.append(scratch_bytes(tmp_path))
        if fails and len(sizes) == 3:
            raise RuntimeError("midway")
        return tile

    filled = terrain.chunk().hydro.fill_depressions(
        tile_size=20, cache="disk", scratch_dir=tmp_path
    )
    watched = filled.copy(data=da.map_blocks(watch, filled.data, meta=filled.data))
    if fails:
        with pytest.raises(RuntimeError, match="midway") as kept:
            watched.hydro.to_zarr(tmp_path.parent / f"{tmp_path.name}.zarr")
        assert kept.tb is not None  # As in a notebook, the traceback lives on.
    else:
        watched.compute()
    assert scratch_bytes(tmp_path) == 0
    assert max(sizes) > 0 or not sys.platform.startswith("linux")


def test_scratch_goes_with_the_error_of_a_users_own_compute(terrain, tmp_path, one_thread):
    filled = terrain.chunk().hydro.fill_depressions(
        tile_size=20, cache="disk", scratch_dir=tmp_path
    )
    with suppress(ZeroDivisionError):
        filled.data.map_blocks(lambda tile: 1 // 0, meta=filled.data).compute()
    gc.collect()
    assert scratch_bytes(tmp_path) == 0


def test_a_peer_to_peer_rechunk_or_persisted_input_works(terrain, client):
    expected = terrain.hydro.route(5)
    strips = terrain.chunk(y=9)
    shuffled = strips.copy(data=strips.data.rechunk(40, method="p2p"))
    for dem in (shuffled, terrain.chunk(40).persist()):
        assert_same(dem.hydro.route(5, tile_size=40, cache="evict"), expected)
    both = dem.to_dataset(name="dem").hydro.fill_depressions(name="filled", tile_size=40)
    assert_same(both.dem, terrain.rename("dem"))
    assert_cells(both.filled - both.dem, expected.elevation - terrain)


def test_input_that_depends_on_all_its_tiles_works(terrain):
    dem = terrain.chunk(30)
    lowered = (dem - dem.min()).hydro.route(5, tile_size=30, cache="evict")
    assert_same(lowered, (terrain - terrain.min()).hydro.route(5))
