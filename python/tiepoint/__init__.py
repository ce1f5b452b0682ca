"""Finds what corresponds between images: features, matches, geometry and dense optical flow.

Images are NumPy arrays (H × W, or H × W × 3 or 4 in RGB order) or paths. Positions are (x, y) in pixels, with the
centre of the top-left pixel at (0, 0). Every computing call takes `device`, `threads` and `memory_budget`.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from . import cuda as cuda
from ._align import *
from ._collection import *
from ._devices import DeviceInfo as DeviceInfo
from ._devices import devices as devices
from ._errors import DeviceError as DeviceError
from ._errors import NoModelError as NoModelError
from ._features import *
from ._files import *
from ._flow import *
from ._geometry import *
from ._matching import *
from ._native import __version__ as __version__
from ._profile import *
from ._pyramid import *

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any:
        """`tiepoint.cv2` and `tiepoint.distributed` load when first used, as they bring in large packages."""
        if name in ("cv2", "distributed"):
            from importlib import import_module

            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
