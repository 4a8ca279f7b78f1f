from collections.abc import Sequence
from typing import Any

without_cuda: str | None
cuda: Any

def address_of(array: Any) -> int: ...
def from_dlpack(capsule: Any) -> tuple[int, tuple[int, ...], tuple[int, ...] | None, tuple[int, int]]: ...
def to_dlpack(
    owner: object,
    tensor: tuple[int, Sequence[int], Sequence[int], tuple[int, int]],
    device: tuple[int, int],
    versioned: bool,
) -> Any: ...
