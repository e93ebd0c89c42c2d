from collections.abc import Sequence

from swsgd._engine import Engine

OPERATIONS: tuple[str, ...]
DETAILS: tuple[str, ...]

class TracingEngine(Engine):
    def map_addresses(self, spans: Sequence[tuple[int, int, int]], control: int) -> None: ...
    def record(self, steps: int, detail: str, enough: int, grain_bytes: int = 0) -> tuple[bytes, int]: ...
    def take_work(self) -> dict[str, dict[str, int]]: ...
