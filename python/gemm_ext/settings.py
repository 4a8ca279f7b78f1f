"""Options that hold for a block of code, and the environment variables that give their defaults."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import NamedTuple

from gemm_ext.hardware import Device

METHODS = ("auto", "exact", "kahan", "tiled", "naive")

_DEVICE_NAME = re.compile(r"auto|cpu|(cuda|metal|wgpu)(:\d+)?")
_SIZE = re.compile(r"(\d+\.?\d*)\s*(?:([KMGT])(i?))?B?", re.IGNORECASE)


class Settings(NamedTuple):
    device: str = "auto"
    method: str = "auto"
    memory_limit: int | None = None
    progress: bool | None = None
    """None shows a bar only on a terminal."""


_configured: ContextVar[Settings | None] = ContextVar("gemm_ext.config", default=None)


def current(device: str | Device | None = None, method: str | None = None) -> Settings:
    """The settings in force, under a call's own arguments."""
    settings = _configured.get() or _from_environment()
    return settings if device is None and method is None else _override(settings, device, method)


@contextmanager
def config(
    *,
    device: str | Device | None = None,
    method: str | None = None,
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> Iterator[None]:
    """Set defaults for the calls that this thread or task makes inside a `with` block.

    Parameters
    ----------
    device, method
        As for `matmul`.
    memory_limit : int or str, optional
        The most working memory that one product may take on its device: bytes, or text such as "2 GiB".
    progress : bool, optional
        Whether long products show a bar. By default they do on a terminal.
    """
    token = _configured.set(_override(current(), device, method, memory_limit, progress))
    try:
        yield
    finally:
        _configured.reset(token)


@cache
def _from_environment() -> Settings:
    device, method, limit = (os.getenv(f"GEMM_EXT_{x}") or None for x in ("DEVICE", "METHOD", "MEMORY_LIMIT"))
    try:
        return _override(Settings(), device, method, limit)
    except ValueError as error:
        raise ValueError(f"in the GEMM_EXT_ environment variables, {error}") from None


@lru_cache(maxsize=256)
def _override(
    settings: Settings,
    device: str | Device | None,
    method: str | None,
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> Settings:
    name = device.name if isinstance(device, Device) else device
    if name is not None and not _DEVICE_NAME.fullmatch(str(name)):
        raise ValueError(
            f'device must be "auto", "cpu", "cuda", "metal", "wgpu" or like "cuda:1", not {name!r}'
        )
    if method is not None and method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}")
    return Settings(
        settings.device if name is None else str(name),
        method or settings.method,
        settings.memory_limit if memory_limit is None else _parse_size(memory_limit),
        settings.progress if progress is None else progress,
    )


def _parse_size(size: int | str) -> int:
    match = _SIZE.fullmatch(str(size).strip())
    number, prefix, binary = match.groups() if match else ("0", "", "")
    power = "KMGT".index(prefix.upper()) + 1 if prefix else 0
    nbytes = int(float(number) * (1024 if binary else 1000) ** power)
    if nbytes < 1:
        raise ValueError(f'memory_limit must be a positive number of bytes or like "2 GiB", not {size!r}')
    return nbytes
