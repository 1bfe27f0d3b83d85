"""What a person sees in a notebook or a terminal: progress, interrupts, estimates and help."""

import inspect
import io
import threading
import time

import pytest
from helpers import wait_for
from jupyter_client.manager import start_new_kernel

import xdrain

SETUP = """
import sys, time
{hide}
import xdrain
from distributed import Client
xdrain.set_options(tile_size=50)
dem = xdrain.synthetic_dem(200)
"""
CLIENT = """
client = Client(
    processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
)
"""


class Notebook:
    def __init__(self, folder):
        self.manager, self.client = start_new_kernel(cwd=str(folder))

    def run(self, code):
        """Return all that a cell shows, with the name of any error."""
        shown = []

        def keep(message):
            shown.append(message["content"].get("text") or message["content"].get("ename") or "")

        self.client.execute_interactive(code, output_hook=keep, timeout=60)
        return "".join(shown)

    def interrupt_once(self, flag):
        if wait_for(flag.exists):
            self.manager.interrupt_kernel()


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = Notebook(tmp_path)
    yield notebook
    notebook.client.stop_channels()
    notebook.manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("hide", ["import ipywidgets", "sys.modules['ipywidgets'] = None"])
def test_progress_shows_in_a_kernel(notebook, hide):
    assert notebook.run(SETUP.format(hide=hide)) == ""
    for start, name in (("", "threads"), (CLIENT, "cluster")):
        assert notebook.run(start) == ""
        shown = notebook.run(f"dem.hydro.route().hydro.to_zarr('{name}.zarr', progress=True)")
        assert f"{name}.zarr: 100%" in shown
        assert "Warning" not in shown
        assert "Error" not in shown


#: A job of 400 tiles that each take a second.
SLOW = """
def slow(tile):
    open("began", "w").close()
    time.sleep(1)
    return tile

dem = xdrain.synthetic_dem(1000)
dem = dem.copy(data=dem.data.map_blocks(slow, meta=dem.data))
dem.hydro.fill_depressions().hydro.to_zarr("a.zarr", overwrite=True, progress={progress})
"""


def test_an_interrupt_ends_the_job_on_a_cluster(notebook, tmp_path):
    notebook.run(SETUP.format(hide="") + CLIENT)
    for progress in (False, True):
        threading.Thread(target=notebook.interrupt_once, args=[tmp_path / "began"]).start()
        assert "KeyboardInterrupt" in notebook.run(SLOW.format(progress=progress))
        count = "print(len(client.cluster.scheduler.tasks))"
        assert wait_for(lambda count=count: notebook.run(count) == "0\n", seconds=30)
        time.sleep(1.5)  # A task that had begun runs to its end.
        (tmp_path / "began").unlink()
    with pytest.raises(ValueError, match="unfinished"):
        xdrain.open_dem(tmp_path / "a.zarr")


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_in_a_terminal_and_not_in_a_pipe(terminal, scheduler, tmp_path, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    xdrain.synthetic_dem(90, tile_size=30).hydro.to_cog(tmp_path / "a.tif", progress=True)
    assert "a.tif: 100%" in stream.getvalue() if terminal else stream.getvalue() == ""


def test_an_estimate_displays_readably():
    lines = repr(xdrain.synthetic_dem(10_000).hydro.route().hydro.estimate()).splitlines()
    assert [line.split()[0] for line in lines] == ["tiles", "memory", "scratch", "output"]
    assert "MiB" in lines[1]


def test_signatures_show_the_options():
    dem = xdrain.synthetic_dem(9)
    assert isinstance(dem.hydro, xdrain.Hydro)
    options = ["engine", "tile_size", "cache", "scratch_dir", "variable"]
    assert list(inspect.signature(dem.hydro.slope).parameters) == ["z_factor", *options, "name"]
    assert list(inspect.signature(xdrain.polygons).parameters) == ["labels", *options]
    functions = {name for name in xdrain.__all__ if name.islower()}
    methods = {name for name in vars(xdrain.Hydro) if not name.startswith("_")}
    assert methods == functions - {"open_dem", "set_options", "synthetic_dem"}
    for name in methods:
        assert "options" not in inspect.signature(getattr(dem.hydro, name)).parameters
