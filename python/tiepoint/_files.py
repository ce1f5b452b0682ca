"""Files of features and matches."""

from ._images import read_image, write_image
from ._pictures import Picture

__all__ = ["Picture", "read_image", "write_image"]
