"""What the operating system says about the processor and its memory."""

import os
import platform
import re
from pathlib import Path


def usable_cores() -> int:
    """The cores that this process may run on. macOS has no affinity masks, so there it is all of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def name() -> str:
    """The maker's name for it where Linux tells, and otherwise its architecture."""
    try:
        model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    except OSError:
        model = None
    return model[1].strip() if model else platform.machine()
