"""Makes a policy. Every sandbox may read this Python and the system's programs, and nothing personal."""

from __future__ import annotations

import compileall
import os
import shutil
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path

from seedswarm.sandbox.policy import Policy

# The folders of an installation that hold software. Others, such as `etc` and `var`, hold settings and data.
_SOFTWARE = "bin sbin lib lib32 lib64 libexec share include pyvenv.cfg *-linux-gnu"
_SYSTEM = """/nix/store /gnu/store /usr/local/cuda* /usr/local/nvidia /opt/rocm* /opt/intel /opt/nvidia
    /etc/ld.so.* /etc/localtime /etc/timezone /etc/locale.alias /etc/os-release /etc/lsb-release /etc/debian_version
    /etc/nsswitch.conf /etc/mime.types /etc/ssl/openssl.cnf /usr/local/ssl/*.cnf /etc/crypto-policies /etc/fonts
    /etc/python3* /etc/java* /etc/R /etc/perl /etc/octave.conf /etc/julia /etc/matplotlibrc
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/vmstat /proc/loadavg /proc/uptime /proc/filesystems /proc/version
    /proc/sys/vm /proc/sys/kernel/osrelease /proc/sys/kernel/pid_max
    /sys/devices/system/cpu /sys/devices/system/node /sys/kernel/mm
    /sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu/cpu.cfs_*_us
    /sys/fs/cgroup/memory/memory.limit_in_bytes"""
_FOR_THE_NETWORK = """/etc/resolv.conf /etc/hosts /etc/host.conf /etc/gai.conf /etc/services /etc/protocols
    /etc/ssl/certs /etc/ssl/cert.pem /etc/pki/tls/certs /etc/pki/ca-trust /etc/ca-certificates"""
_FOR_A_GPU = """/proc/driver/nvidia* /proc/devices /proc/modules /sys/module/nvidia* /sys/module/amdgpu /sys/bus/pci
    /dev/nvidia-caps /sys/devices/pci* /sys/devices/system/memory /sys/devices/virtual/kfd /sys/class/drm /etc/OpenCL"""
_DEVICES = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom"
_GPU_DEVICES = "/dev/nvidia[0-9]* /dev/nvidiactl /dev/nvidia-uvm* /dev/kfd /dev/dri/renderD*"
_GPU_VARIABLES = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
_MODULES = "*.py", "*.so", "*.dist-info", "*.egg-info", "*.libs", "__pycache__"
_SITE = Path(__file__).parent / "site"


def policy(
    memory_bytes: int,
    disk_bytes: int,
    own: Iterable[Path] = (),
    allowed: Iterable[Path] = (),
    secret: Iterable[Path] = (),
    network: bool = False,
    gpu: bool = False,
) -> Policy:
    """A policy under which code reads its `own` files, software, and what else is `allowed` and not `secret`."""
    (software, listable), secret = _software(network, gpu), _outermost(secret)
    wanted = _outermost([*software, *allowed])
    readable = _outermost([*_without(wanted, secret), *own])
    listable += [path for path in wanted if any(folder.is_relative_to(path) for folder in secret)]
    devices = _existing(_DEVICES, _GPU_DEVICES if gpu else "")
    return Policy(
        readable=list(map(str, readable)),
        listable=list(map(str, listable)),
        devices=list(map(str, devices)),
        secret=list(map(str, secret)),
        environment=_environment(readable, gpu),
        memory_bytes=memory_bytes,
        disk_bytes=disk_bytes,
        network=network,
        gpu=gpu,
        # CUDA does not start unless it can read about its own process.
        watched=gpu,
    )


def _software(network: bool, gpu: bool) -> tuple[list[Path], list[Path]]:
    """What may be read, and the further folders that may be listed."""
    prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    readable = [path for prefix in prefixes for name in _SOFTWARE.split() for path in Path(prefix).glob(name)]
    readable += _existing(_SYSTEM, _FOR_THE_NETWORK if network else "", _FOR_A_GPU if gpu else "")
    readable += [Path(sys.executable), _SITE.parents[1]]
    readable += [file for folder in _entries("LD_LIBRARY_PATH") for file in folder.glob("*.so*")]
    readable, listable = _outermost(readable), []
    # The first entry is this process's own, such as the working folder.
    for entry in (Path(entry).resolve() for entry in sys.path[0 if sys.flags.safe_path else 1 :]):
        if entry.is_file() or entry.name in ("site-packages", "dist-packages"):
            readable.append(entry)
        elif not _is_within(entry, readable):
            # An editable install or PYTHONPATH may name a whole project, of which only the modules are Python's.
            listable.append(entry)
            readable += _modules_in(entry)
    return _outermost(readable), _outermost(listable)


def _without(paths: Iterable[Path], secret: list[Path]) -> Iterator[Path]:
    """Some paths, less any secret folders in them. Landlock has no exceptions, so a folder above one is taken apart."""
    for path in paths:
        if _is_within(path, secret):
            continue
        if not any(folder.is_relative_to(path) for folder in secret):
            yield path
            continue
        with suppress(OSError):
            yield from _without([child for child in path.iterdir() if not child.is_symlink()], secret)


def _environment(readable: list[Path], gpu: bool) -> dict[str, str]:
    """The variables that confined code gets. Of the volunteer's own, it has only those that say where software is."""
    compileall.compile_dir(_SITE, quiet=2)
    folders = _entries("PATH")
    usable = [folder for folder in folders if _is_within(folder.resolve(), readable)]
    if not _is_within(Path(shutil.which("python3") or "/none").resolve(), readable):
        usable.insert(0, Path(sys.executable).parent)
    searched = {
        # The others stay, so that a program in one is refused by name, and not just missing.
        "PATH": dict.fromkeys([*usable, *folders]),
        "PYTHONPATH": [_SITE, *_entries("PYTHONPATH")],
        "LD_LIBRARY_PATH": _entries("LD_LIBRARY_PATH"),
    }
    variables = {name: os.pathsep.join(map(str, paths)) for name, paths in searched.items() if paths}
    variables |= {name: os.environ[name] for name in _GPU_VARIABLES if gpu and name in os.environ}
    if site.ENABLE_USER_SITE:
        # Python would look for what `pip install --user` has installed in the sandbox's own home.
        variables["PYTHONUSERBASE"] = site.getuserbase()
    # As outside the sandbox, OpenMP's threads sleep as they wait, since the cores may be busy.
    variables["OMP_WAIT_POLICY"] = "PASSIVE"
    return variables | {"LANG": "C.UTF-8", "USER": "seedswarm", "LOGNAME": "seedswarm"}


def _modules_in(folder: Path) -> list[Path]:
    packages = [file.parent for file in folder.glob("*/__init__.py")]
    return [*packages, *(path for pattern in _MODULES for path in folder.glob(pattern))]


def _entries(variable: str) -> list[Path]:
    folders = (Path(entry).absolute() for entry in os.environ.get(variable, "").split(os.pathsep) if entry)
    return [folder for folder in folders if os.path.isdir(folder)]  # noqa: PTH112


def _existing(*tables: str) -> list[Path]:
    return [Path(path) for pattern in " ".join(tables).split() for path in glob(pattern)]  # noqa: PTH207


def _outermost(paths: Iterable[Path]) -> list[Path]:
    """The places that some paths lead to, less any that lie within another."""
    found: list[Path] = []
    for path in sorted({path.resolve() for path in paths if os.path.exists(path)}):  # noqa: PTH110
        if not _is_within(path, found[-1:]):
            found.append(path)
    return found


def _is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))
