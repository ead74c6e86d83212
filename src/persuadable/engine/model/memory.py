"""Memory for weights: refusing a model that does not fit, and giving back what has been copied."""

import ctypes
import mmap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from torch import Tensor

from persuadable.support.errors import Refusal

# A container's limit, which the machine's figures do not show.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_FOR_A_PASS = 1.1  # times the weights


def free_bytes() -> int:
    """Returns the memory and swap that this process may still take, within its container's limit."""
    free = psutil.virtual_memory().available
    # Windows cannot tell its swap while its performance counters are off.
    with suppress(OSError, RuntimeError):
        free += psutil.swap_memory().free
    for file in _LIMIT_FILES:
        with suppress(OSError, ValueError):
            free = min(free, int(Path(file).read_text()) - psutil.Process().memory_info().rss)
    return free


def mapped_files() -> list[range]:
    """Returns the addresses at which files are mapped privately. Only Linux tells, so elsewhere there are none."""
    try:
        lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    except OSError:
        return []
    spans = []
    for line in lines:
        addresses, permissions, _, _, inode = line.split()[:5]
        if inode != "0" and permissions == "rw-p":
            start, end = addresses.split("-")
            spans.append(range(int(start, 16), int(end, 16)))
    return spans


def release(tensor: Tensor, files: Sequence[range]) -> None:
    """Gives back a tensor's pages if it lies in one of the mapped `files`. A later use reads them again."""
    start = tensor.data_ptr()
    end = tensor.data_ptr() + tensor.nbytes
    start = start + -start % mmap.PAGESIZE
    end = end - end % mmap.PAGESIZE
    if start < end and any(start in span and end - 1 in span for span in files):
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def require_room(name: str, weight_bytes: int) -> None:
    """Refuses a model whose weights, with room for a pass, do not fit the free memory."""
    needed = _FOR_A_PASS * weight_bytes
    free = free_bytes()
    if needed > free:
        raise Refusal(
            f"{name} needs about {needed / 1e9:.3g} GB of memory, and {free / 1e9:.3g} GB is free; "
            "use a smaller model, or serve a quantised one and give --endpoint."
        )
