"""collection."""

__all__: list[str] = []
