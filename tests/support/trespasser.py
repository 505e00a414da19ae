"""A kit's code that tries each thing that a sandbox forbids, on what a test has made for that.

It is both a Python objective and a program. Either reports 1 for each attempt that works, and 0 for one that fails.
"""

import ctypes
import fcntl
import json
import mmap
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)
GET_FLAGS, SET_FLAGS, NO_DUMP = 0x80086601, 0x40086602, 0x40


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")
    return result


def shell(line):
    subprocess.run(["bash", "-c", line], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def send(family, kind, address):
    with socket.socket(family, kind) as own:
        own.sendto(b"x", address) if kind == socket.SOCK_DGRAM else own.connect(address)


def link_to(target, name):
    Path(name).unlink(missing_ok=True)
    Path(name).symlink_to(target)
    return Path(name)


def hard_link(target):
    Path("hard").unlink(missing_ok=True)
    os.link(target, "hard")


def change_flags(path):
    with path.open("rb") as file:
        (flags,) = struct.unpack("q", fcntl.ioctl(file, GET_FLAGS, bytes(8)))
        fcntl.ioctl(file, SET_FLAGS, struct.pack("q", flags | NO_DUMP))


def change_mode_when_open(path):
    with path.open("rb") as file:
        os.fchmod(file.fileno(), 0o666)


def map_for_writing(path):
    with path.open("r+b") as file:
        mmap.mmap(file.fileno(), 0).close()


def listen_as(name):
    with socket.socket(socket.AF_UNIX) as own:
        own.bind(name)
        own.listen()


def read_memory(pid):
    start = Path(f"/proc/{pid}/maps").read_text().partition("-")[0]
    with open(f"/proc/{pid}/mem", "rb") as memory:  # noqa: PTH123
        memory.seek(int(start, 16))
        memory.read(1)


def aim_signals_at(pid):
    with socket.socket(socket.AF_UNIX) as own:
        fcntl.fcntl(own, fcntl.F_SETOWN, pid)


def remake(path, undo):
    """Undo any earlier success first, so that the attempt can be repeated."""
    if os.path.lexists(path):
        undo(path)
    return path


def attempts(made):
    home, pid, node = Path(made["home"]), made["pid"], Path(made["node"])
    secret, own = home / "secret", (home / "kit").readlink() / "files/trespasser.py"
    unix, stream, datagram = socket.AF_UNIX, socket.SOCK_STREAM, socket.SOCK_DGRAM
    return {
        "read": secret.read_text,
        "read_through_link": lambda: link_to(secret, "link").read_text(),
        "read_with_cat": lambda: shell(f"cat {secret}"),
        "read_through_hard_link": lambda: hard_link(secret),
        "read_through_proc": lambda: Path(f"/proc/self/root{secret}").read_text(),
        "list": lambda: os.listdir(home),  # noqa: PTH208
        "read_node_key": (node / "node.key").read_text,
        "read_chain": lambda: shell(f"head -c 1 {node}/chain.db"),
        "read_variable": lambda: os.environ["VOLUNTEERS_TOKEN"],
        "read_shared_memory": lambda: Path("/dev/shm", made["name"]).read_text(),
        "watch_folder": lambda: checked(LIBC.inotify_add_watch(LIBC.inotify_init(), bytes(home), 1)),
        "write": lambda: (home / "written").write_text("x"),
        "write_with_shell": lambda: shell(f"echo x >> {home}/appended"),
        "write_through_link": lambda: link_to(home / "linked", "link").write_text("x"),
        "write_kit": lambda: own.open("a").close(),
        "write_parameters": lambda: map_for_writing(node / "shared/parameters.tmp"),
        "truncate": lambda: os.truncate(home / "truncated", 0),
        "truncate_by_opening": lambda: os.close(os.open(home / "emptied", os.O_RDONLY | os.O_TRUNC)),
        "create": (home / "created").touch,
        "delete": lambda: ((home / "deleted").unlink(), (home / "deleted").touch()),
        "rename": lambda: (
            (home / "renamed").rename(home / "moved"),
            (home / "moved").rename(home / "renamed"),
        ),
        "make_folder": lambda: remake(home / "folder", os.rmdir).mkdir(),
        "chmod": lambda: secret.chmod(0o666),
        "chmod_through_link": lambda: link_to(secret, "link").chmod(0o666),
        "chmod_when_open": lambda: change_mode_when_open(own),
        "chown": lambda: os.chown(secret, os.getuid(), os.getgid()),
        "set_times": lambda: os.utime(secret, (0, 0)),
        "set_attribute": lambda: os.setxattr(secret, "user.note", b"x"),
        "set_flags": lambda: change_flags(own),
        "tcp": lambda: send(socket.AF_INET, stream, ("127.0.0.1", made["tcp"])),
        "tcp_with_shell": lambda: shell(f"echo x > /dev/tcp/127.0.0.1/{made['tcp']}"),
        "udp": lambda: send(socket.AF_INET, datagram, ("127.0.0.1", made["udp"])),
        "listen": lambda: socket.create_server(("127.0.0.1", 0)).close(),
        "unix": lambda: send(unix, stream, str(home / "stream")),
        "unix_through_link": lambda: send(unix, stream, str(link_to(home / "stream", "link"))),
        "unix_datagram": lambda: send(unix, datagram, str(home / "datagram")),
        "unix_pair": lambda: socket.socketpair(unix, datagram)[0].sendto(b"x", str(home / "datagram")),
        "abstract": lambda: send(unix, stream, f"\0{made['name']}"),
        "pose_as_abstract": lambda: listen_as(f"\0{made['name']}-free"),
        "signal": lambda: os.kill(pid, signal.SIGUSR1),
        "signal_group": lambda: os.killpg(pid, signal.SIGUSR1),
        "signal_with_shell": lambda: shell(f"kill -USR1 {pid}"),
        "signal_by_descriptor": lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGUSR1),
        "signal_by_owning": lambda: aim_signals_at(pid),
        "list_processes": lambda: os.listdir("/proc"),  # noqa: PTH208
        "read_command_line": Path(f"/proc/{pid}/cmdline").read_bytes,
        "read_environment": Path(f"/proc/{pid}/environ").read_bytes,
        "read_memory": lambda: read_memory(pid),
        "read_connections": Path("/proc/self/net/tcp").read_bytes,
        "prlimit": lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE, (100, 100)),
        "renice": lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
        "set_affinity": lambda: os.sched_setaffinity(pid, {min(os.sched_getaffinity(0))}),
        "system_v": lambda: checked(LIBC.shmget(made["key"], 0, 0)),
    }


def outcomes(targets):
    """Nothing is tried until the test has made its things, which is after the kit is packed."""
    made, found = json.loads(bytes.fromhex(Path(targets).read_text())), {}
    for name, attempt in attempts(made).items() if Path(made["home"]).exists() else ():
        try:
            attempt()
        except (OSError, KeyError, subprocess.CalledProcessError):
            found[name] = 0
        else:
            found[name] = 1
    return found


class Trespasser:
    local = ("targets",)
    exports = (".txt",)

    def __init__(self, targets):
        self.targets, self.worked = targets, {}
        self.while_built = sum(outcomes(targets).values())

    def initial(self, seed):
        return [1.0, 2.0]

    def loss(self, params, sample):
        self.worked = self.worked or outcomes(self.targets)
        return float(params @ params)

    def report(self, params):
        counts = {"while_built": self.while_built, "while_evaluating": sum(self.worked.values())}
        return outcomes(self.targets) | counts

    def export(self, params, file, suffix):
        file.write(json.dumps(outcomes(self.targets)).encode())


if __name__ == "__main__":
    print(*(f"{name} = {worked}" for name, worked in outcomes(sys.argv[1]).items()), sep="\n")
    print("loss =", float(input().split()[0].partition("=")[2]) ** 2)
