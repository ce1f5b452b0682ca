"""`tiepoint.colmap` across the workers of a Dask cluster. Install it with `pip install "tiepoint[dask]"`.

This process reads and writes the database, and the workers find features and match blocks of pairs. They must see the
photos and masks at the same paths as this process, and need no access to the database.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any, Literal

try:
    from distributed import Client, KilledWorker
except ImportError as error:
    raise ImportError('tiepoint.distributed needs Dask: pip install "tiepoint[dask]"') from error

from . import _native
from ._collection import ColmapSummary, OnProgress, Pairing, take_limits
from ._images import PathLike

__all__ = ["colmap"]

# A task is sent this often before the loss of its workers counts as a failure.
_ATTEMPTS = 4


def colmap(
    client: Client,
    folder: PathLike,
    database: PathLike,
    *,
    pairing: Pairing = "auto",
    masks: PathLike | None = None,
    pair_list: PathLike | None = None,
    camera_params: Sequence[float] | None = None,
    method: Literal["sift", "gloh", "surf"] = "sift",
    progress: OnProgress | None = None,
    device: str = "auto",
    pairs_per_task: int = 256,
    **options: object,
) -> ColmapSummary:
    """As `tiepoint.colmap`, and with the same database as one machine with that device would write.

    Workers may join, leave or die meanwhile.

    Args:
        device: What each worker computes on; `threads` and `memory_budget` apply to each worker too.
        pairs_per_task: Pairs sent to a worker at once, with the features that they need.
    """
    if pairs_per_task < 1:
        raise ValueError(f"pairs_per_task must be at least 1, got {pairs_per_task}")
    job = folder, database, masks, pair_list, camera_params, method
    workers = _Workers(client, str(device), take_limits(options))
    with closing(workers), closing(_native.Coordinator(job, pairs_per_task, {"pairing": pairing, **options})) as writer:
        while True:
            while workers.have_room() and (task := writer.next_task()) is not None:
                workers.send(task)
            if not workers.pending:
                return ColmapSummary(**writer.finish())
            state = writer.accept(workers.oldest_outcome())
            if progress is not None:
                progress(*state)


def _run_task(task: bytes, device: str, limits: dict[str, object]) -> bytes:
    return _native.run_colmap_task(task, device, limits)


class _Workers:
    """The tasks that are out, oldest first. Each is kept until it is done, in case its worker dies."""

    def __init__(self, client: Any, device: str, limits: dict[str, object]) -> None:
        self._client, self._device, self._limits = client, device, limits
        self.pending: deque[tuple[bytes, Any]] = deque()

    def have_room(self) -> bool:
        """Two tasks for each worker thread keep all busy while an outcome is written."""
        return len(self.pending) < 2 * max(int(sum(self._client.nthreads().values())), 1)

    def send(self, task: bytes) -> None:
        self.pending.append((task, self._submit(task)))

    def _submit(self, task: bytes) -> Any:
        # Features go to a worker as data; inside the task they would stay in the scheduler's memory.
        self._client.wait_for_workers(1)
        try:
            payload = self._client.scatter(task, hash=False) if len(task) > 1 << 16 else task
        except OSError:
            # The chosen worker died just now, so the scheduler carries this one.
            payload = task
        return self._client.submit(_run_task, payload, self._device, self._limits, pure=False)

    def oldest_outcome(self) -> bytes:
        task, future = self.pending.popleft()
        for _ in range(_ATTEMPTS - 1):
            try:
                return bytes(future.result())
            except (CancelledError, KilledWorker):
                future = self._submit(task)
        return bytes(future.result())

    def close(self) -> None:
        while self.pending:
            self.pending.pop()[1].release()
