"""One progress bar, for threads and for a cluster."""

import sys
from collections.abc import Mapping, Sized

from dask.callbacks import Callback
from tqdm import tqdm

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} tasks [{elapsed}<{remaining}]"


def is_watched() -> bool:
    """Tell whether a person sees standard error: in a terminal, or in a notebook."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())


class Progress(Callback):  # type: ignore[misc]
    """A bar of text, which a notebook shows with or without widgets."""

    def __init__(self, label: str) -> None:
        super().__init__(posttask=self._count)
        self.bar = tqdm(desc=label, bar_format=_FORMAT, total=0, file=sys.stderr)

    def report(self, done: int, total: int) -> None:
        self.bar.total = total
        self.bar.update(done - self.bar.n)

    def _count(
        self, key: object, result: object, graph: object, state: Mapping[str, Sized], worker: object
    ) -> None:
        done = len(state["finished"])
        self.report(done, done + sum(len(state[kind]) for kind in ("ready", "waiting", "running")))
