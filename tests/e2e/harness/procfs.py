"""What /proc tells about the proxy's processes."""

import collections
import contextlib
import os
import pathlib

# The proxy's processes are not dumpable. Root may look into them all the same, and so may the
# owner of a user namespace that they run in. Pass this as Proxy.launch's `wrapper`.
INSPECTABLE = [] if os.geteuid() == 0 else ["unshare", "--user", "--map-root-user"]


def directory(pid):
    return pathlib.Path("/proc") / str(pid)


def status(pid):
    lines = (directory(pid) / "status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def threads(pid):
    return [int(task.name) for task in (directory(pid) / "task").iterdir()]


def descendants(pid):
    children = collections.defaultdict(list)
    for path in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended meanwhile.
            parent = (path / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(path.name))
    found = list(children[pid])
    for each in found:
        found += children[each]
    return found


def started_from(folder):
    """The processes whose first argument names a program in FOLDER, whoever their parent is."""
    found = []
    for path in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended meanwhile.
            if (path / "cmdline").read_bytes().startswith(bytes(folder) + b"/"):
                found.append(int(path.name))
    return found


def open_gateways(pid):
    """A pidfd for each gateway under PID. It becomes readable when that gateway ends."""
    handles = []
    for each in descendants(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (directory(each) / "cmdline").read_bytes().startswith(b"vaultproxy\0gateway\0"):
                handles.append(os.pidfd_open(each))
    return handles


def peak_memory(pid):
    """The most that was ever resident, in bytes."""
    return int(status(pid)["VmHWM"].split()[0]) * 1024


def open_files(pid):
    paths = []
    for link in (directory(pid) / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It was closed meanwhile.
            paths.append(os.readlink(link))
    return paths


def memory(pid):
    """The content of every mapping but the files that are mapped read-only, as a list.

    Not for a build with AddressSanitizer, whose shadow mappings span terabytes.
    """
    regions = []
    with open(directory(pid) / "mem", "rb", buffering=0) as mem:
        for line in (directory(pid) / "maps").read_text().splitlines():
            span, mode, _, _, _, name = (line.split(maxsplit=5) + [""])[:6]
            start, end = (int(bound, 16) for bound in span.split("-"))
            if name.startswith("[v") or (name.startswith("/") and "w" not in mode):
                continue
            assert end - start < 1 << 30, f"this looks like a sanitizer build: {line}"
            try:
                regions.append(os.pread(mem.fileno(), end - start, start))
            except OSError:
                assert "r" not in mode, f"cannot read {line}"
    return regions


def resident_file_pages(pid):
    """The pages of programs and libraries that PID has in memory, as (device, inode, index)."""
    size = os.sysconf("SC_PAGESIZE")
    pages = set()
    with open(directory(pid) / "pagemap", "rb") as pagemap:
        for line in (directory(pid) / "maps").read_text().splitlines():
            span, _, offset, device, inode = line.split()[:5]
            start, end = (int(address, 16) // size for address in span.split("-"))
            if inode == "0":
                continue
            entries = memoryview(os.pread(pagemap.fileno(), (end - start) * 8, start * 8)).cast("Q")
            # Bit 63: present. Bit 61: still the file's own page, and not a private copy.
            pages |= {(device, inode, int(offset, 16) // size + index)
                      for index, entry in enumerate(entries) if entry >> 63 and entry >> 61 & 1}
    return pages
