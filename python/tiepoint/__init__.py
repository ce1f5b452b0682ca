"""Finds what corresponds between images: features, matches, geometry and dense optical flow.

Images are NumPy arrays (H × W, or H × W × 3 or 4 in RGB order) or paths. Positions are (x, y) in pixels, with the
centre of the top-left pixel at (0, 0). Every computing call takes `device`, `threads` and `memory_budget`.
"""

from ._devices import DeviceInfo as DeviceInfo
from ._devices import devices as devices
from ._errors import DeviceError as DeviceError
from ._errors import NoModelError as NoModelError
from ._native import __version__ as __version__
from . import cuda as cuda
from ._align import *
from ._collection import *
from ._features import *
from ._files import *
from ._flow import *
from ._geometry import *
from ._matching import *
from ._profile import *
from ._pyramid import *
