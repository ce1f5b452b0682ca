from ._native_a import *
from ._native_b import *

__version__: str

def run_command(arguments: list[str]) -> int: ...
def devices() -> list[tuple[str, str, int | None, bool]]: ...
