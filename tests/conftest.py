import os
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "deep", settings.get_profile("quick"), derandomize=False, max_examples=1000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def data():
    """The folder of real DEMs and other tools' answers."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("XDRAIN_TEST_DATA", beside))
    if not folder.is_dir():
        pytest.skip("no real data: set XDRAIN_TEST_DATA")
    return folder


def local_cluster(workers=2, **keywords):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **keywords,
    )


@pytest.fixture(scope="session")
def cluster():
    with local_cluster() as workers, Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(cluster):
    """Two workers in processes of their own, as the scheduler in force."""
    with dask.config.set(scheduler=cluster):
        yield cluster


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
    return request.param


@pytest.fixture(params=[None, 1, 2, (3, 2)], ids=lambda size: f"tiles-{size}")
def tiling(request):
    """Run a test on a small grid in memory and at several tilings."""
    import xdrain

    options = {} if request.param is None else {"engine": "tiled", "tile_size": request.param}
    with xdrain.set_options(**options), dask.config.set(scheduler="sync"):
        yield request.param
