"""`tiepoint.colmap` across the workers of a Dask cluster. Install it with `pip install "tiepoint[dask]"`.

This process reads and writes the database, and the workers find features and match blocks of pairs. They must see the
photos and masks at the same paths as this process, and need no access to the database.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

try:
    from distributed import Client, KilledWorker
except ImportError as error:
    raise ImportError('tiepoint.distributed needs Dask: pip install "tiepoint[dask]"') from error

from . import _native, _options
from ._collection import ColmapSummary, OnProgress
from ._detection import Method
from ._images import PathLike
from ._keywords import Unpack, engine_keywords, takes, without_engine_keywords

__all__ = ["colmap"]

# A task is sent this often before the loss of its workers counts as a failure.
_ATTEMPTS = 4
# A larger task holds features. They go to a worker as data; inside the task they would stay in the scheduler's memory.
_LARGEST_INLINE_BYTES = 1 << 16


@takes("colmap", "colmap sift", "colmap surf", "engine")
def colmap(
    client: Client,
    folder: PathLike,
    database: PathLike,
    *,
    pairing: _options.Pairing = "auto",
    masks: PathLike | None = None,
    pair_list: PathLike | None = None,
    camera_params: Sequence[float] | None = None,
    method: Method = "sift",
    progress: OnProgress | None = None,
    device: str = "auto",
    pairs_per_task: int = 256,
    **options: Unpack[_options.Colmap],
) -> ColmapSummary:
    """As `tiepoint.colmap`, and with the same database as one machine with that device would write.

    Workers may join, leave or die meanwhile.

    Args:
        device: What each worker computes on; `threads` and `memory_budget` apply to each worker too.
        pairs_per_task: Pairs sent to a worker at once, with the features that they need.
    """
    if pairs_per_task < 1:
        raise ValueError(f"pairs_per_task must be at least 1, got {pairs_per_task}")
    job: _native.ColmapJob = {
        "folder": folder,
        "database": database,
        "masks": masks,
        "pair_list": pair_list,
        "camera_params": camera_params,
        "method": method,
        "keywords": {"pairing": pairing, **without_engine_keywords(options)},
    }
    workers = _Workers(client, str(device), engine_keywords(options))
    with closing(workers), closing(_native.Coordinator(job, pairs_per_task)) as writer:
        while True:
            while workers.have_room() and (task := writer.next_task()) is not None:
                workers.send(task)
            if not workers.pending:
                return ColmapSummary(**writer.finish())
            writer.accept(workers.oldest_outcome(), progress)


def _run_task(task: bytes, device: str, keywords: dict[str, object]) -> bytes:
    return _native.run_colmap_task(task, device, keywords)


@dataclass
class _Sent:
    """A task that is out. It is kept until it is done, in case its worker dies."""

    task: bytes
    future: Any


class _Workers:
    """The tasks that are out, oldest first."""

    def __init__(self, client: Any, device: str, keywords: dict[str, object]) -> None:
        self._client = client
        self._device = device
        self._keywords = keywords
        self.pending: deque[_Sent] = deque()

    def have_room(self) -> bool:
        """Two tasks for each worker thread keep all busy while an outcome is written."""
        threads = int(sum(self._client.nthreads().values()))
        return len(self.pending) < 2 * max(threads, 1)

    def send(self, task: bytes) -> None:
        self.pending.append(_Sent(task, self._submit(task)))

    def _submit(self, task: bytes) -> Any:
        self._client.wait_for_workers(1)
        payload = task
        if len(task) > _LARGEST_INLINE_BYTES:
            # If the chosen worker died just now, the scheduler carries this one.
            with suppress(OSError):
                payload = self._client.scatter(task, hash=False)
        return self._client.submit(_run_task, payload, self._device, self._keywords, pure=False)

    def oldest_outcome(self) -> bytes:
        sent = self.pending.popleft()
        for _ in range(_ATTEMPTS - 1):
            try:
                return bytes(sent.future.result())
            except (CancelledError, KilledWorker):
                sent.future = self._submit(sent.task)
        return bytes(sent.future.result())

    def close(self) -> None:
        while self.pending:
            self.pending.pop().future.release()
