"""Code in a sandbox, without a node: what must still work there, and its limits."""

import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from benchmarks.shared.commands import wait_for
from seedswarm.sandbox import grants, syscalls
from seedswarm.sandbox.confined import Sandbox, obstacle
from seedswarm.sandbox.policy import MAX_TASKS
from seedswarm.sandbox.refusals import Action, Refusal
from support import alive
from support.sandboxes import needs_sandbox

pytestmark = needs_sandbox

MB = 10**6


def confined(code, memory=2000 * MB, disk=200 * MB, watched=False, env=None, **granted):
    """Run Python code in a sandbox. Returns its result, with the `refusals`."""
    policy = grants.policy(memory, disk, **granted)
    with closing(Sandbox(replace(policy, watched=True) if watched else policy)) as sandbox:
        (sandbox.places.private / "main.py").write_text(textwrap.dedent(code))
        command = sandbox.command("main.py")
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=env)
        result.refusals = sandbox.refusals()
    assert not sandbox.places.folder.exists()
    return result


def printed(code, **options):
    result = confined(code, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_this_machine_can_confine():
    assert obstacle() == ""


@pytest.mark.parametrize("watched", [False, True])
def test_a_wrappers_usual_tools_work(watched):
    script = """
        set -e
        mkdir -p a/b; echo 1 > a/b/x; chmod 755 a/b/x; touch -d 2020-01-01 a/b/x; ln -s b/x a/soft; ln a/b/x a/hard
        cp -a a c; tar cf c.tar c; rm -r c; tar xf c.tar; mv c/b/x y; sed -i s/1/2/ y; truncate -s 1 y
        printf '#!/bin/sh\\ncat "$1" > /dev/stdout' > run; chmod +x run; ./run <(cat y); echo; cat $(mktemp)
        timeout 0.1 sleep 9 || echo $?; sleep 9 & kill $!; nice -n 5 taskset -p $$ > /dev/null; date -r a/b/x +%Y
    """
    code = f"import subprocess; subprocess.run(['bash', '-c', {script!r}], check=True)"
    assert printed(code, watched=watched) == ["2", "124", "2020"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_works_without_the_machines_shared_memory(method):
    code = f"""
        import multiprocessing, os
        from multiprocessing import shared_memory

        def work(name, lock, results):
            memory = shared_memory.SharedMemory(name)
            with lock:
                results.append(memory.buf[0])

        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            memory, manager = shared_memory.SharedMemory(create=True, size=8), context.Manager()
            memory.buf[0], results = 7, manager.list()
            (child := context.Process(target=work, args=(memory.name, lock := context.Lock(), results))).start()
            child.join()
            with context.Pool(2) as pool:
                print(*results, *pool.map(abs, [-1, -2]), os.path.exists("/dev/shm/" + memory.name))
            memory.unlink()
    """
    assert printed(code) == ["7", "1", "2", "False"]


def test_the_c_librarys_temporary_files_work():
    code = (
        "import ctypes; make = ctypes.CDLL(None).tmpfile; make.restype = ctypes.c_void_p; print(bool(make()))"
    )
    assert printed(code) == ["True"]


def test_a_watched_child_learns_about_its_own_processes_and_no_others():
    code = f"""
        import os, psutil
        if not os.fork():
            print(psutil.Process().memory_info().rss > 0, psutil.Process(os.getppid()).num_threads(), flush=True)
            for path in ("/proc/{os.getpid()}/cmdline", "/proc/self/../{os.getpid()}/cmdline", "/proc/self/mounts"):
                try:
                    open(path)
                except PermissionError:
                    print("refused", flush=True)
            os._exit(0)
        os.wait()
    """
    assert printed(code, watched=True) == ["True", "1", *["refused"] * 3]


@pytest.mark.parametrize("gpu", [False, True])
def test_what_cuda_does_as_it_starts_is_allowed_only_with_a_gpu(gpu):
    code = """
        import os, socket, threading

        def name_thread():
            with open(f"/proc/self/task/{threading.get_native_id()}/comm", "w") as file:
                file.write("cuda-EvtHandlr")

        def listen():
            listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            listener.bind(f"\\0cuda-uvmfd-1-{os.getpid()}")
            listener.listen()

        for step in (name_thread, listen):
            try:
                print(step() is None)
            except PermissionError:
                print(False)
    """
    assert printed(code, gpu=gpu) == [str(gpu)] * 2


def test_a_library_that_was_never_compiled_is_compiled_only_once(tmp_path):
    (tmp_path / "library.py").write_text("")
    code = f"""
        import subprocess, sys
        line = "import sys; sys.path.append({str(tmp_path)!r}); import library"
        for _ in range(2):
            said = subprocess.run([sys.executable, "-vc", line], capture_output=True, text=True).stderr
            print("code object from {tmp_path}/library.py" in said)
    """
    assert printed(code, own=[tmp_path]) == ["True", "False"]
    assert [path.name for path in tmp_path.iterdir()] == ["library.py"]


def test_a_links_own_times_and_mode_are_not_its_targets(tmp_path):
    (target := tmp_path / "target").write_text("mine")
    before = target.stat()
    code = f"""
        import contextlib, os
        os.symlink({str(target)!r}, "link")
        os.utime("link", (1, 1), follow_symlinks=False)
        with contextlib.suppress(OSError):
            os.chmod(f"/proc/self/fd/{{os.open('link', os.O_PATH | os.O_NOFOLLOW)}}", 0o777)
        print(os.lstat("link").st_mtime)
    """
    assert printed(code) == ["1.0"]
    assert target.stat().st_ctime_ns == before.st_ctime_ns


def test_an_allowed_folder_can_be_read_apart_from_the_keys_in_it(tmp_path):
    (node := tmp_path / "share/node").mkdir(parents=True)
    paths = tmp_path / "data", tmp_path / "share/data", node / "node.key", tmp_path / "link/node.key"
    (tmp_path / "link").symlink_to(node)
    for path in paths:
        path.write_text("read")
    code = f"""
        for path in {list(map(str, paths))}:
            try:
                print(open(path).read())
            except PermissionError:
                print("refused")
    """
    result = confined(code, watched=True, allowed=[tmp_path, node / "node.key"], secret=[node])
    assert result.stdout.split() == ["read", "read", "refused", "refused"]
    assert result.refusals == [Refusal(Action.SECRET, str(node / "node.key"))]


def test_allowing_the_network_opens_no_unix_socket(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(path := str(tmp_path / "s"))
        unix.listen()
        code = f"""
            import socket
            socket.create_connection(("localhost", {tcp.getsockname()[1]}), 5).sendall(b"hello")
            print(socket.socket(socket.AF_UNIX).connect_ex({path!r}))
        """
        result = confined(code, network=True)
        assert (result.stdout, result.refusals) == ("13\n", [Refusal(Action.SOCKET, path)])
        with tcp.accept()[0] as caller:
            assert caller.recv(9) == b"hello"


def test_signals_stay_inside_on_a_kernel_whose_landlock_does_not_see_to_that(tmp_path):
    patch = "from seedswarm.sandbox import landlock; landlock.version = lambda: landlock.LEAST_VERSION"
    (tmp_path / "sitecustomize.py").write_text(patch)
    code = f"""
        import os, signal, subprocess
        for pid in ({os.getpid()}, -{os.getpgrp()}, os.getppid(), subprocess.Popen(["sleep", "9"]).pid):
            try:
                print(os.kill(pid, 0))
            except OSError as error:
                print(type(error).__name__)
    """
    found = printed(code, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert found == ["PermissionError", "ProcessLookupError", "PermissionError", "None"]


GREED = {
    "memory": (Action.MEMORY, "held = b'x' * 400_000_000"),
    "memory of children": (Action.MEMORY, "os.fork(); os.fork(); held = b'x' * 80_000_000"),
    "shared memory": (
        Action.MEMORY,
        "held = mmap.mmap(-1, 400_000_000); [held.write(MB) for _ in range(400)]",
    ),
    "files": (Action.DISK, "[open(str(n), 'wb').write(MB) for n in range(30)]"),
    "one file": (Action.DISK, "open('a', 'wb').write(30 * MB)"),
    "empty files": (Action.DISK, "[open(str(n), 'wb').close() for n in range(6000)]"),
    "deleted files": (
        Action.DISK,
        "held = [tempfile.TemporaryFile() for _ in range(30)]; [f.write(MB) for f in held]",
    ),
    "files in memory": (Action.DISK, "[os.write(os.memfd_create('x'), MB) for _ in range(30)]"),
    "deep folders": (Action.DISK, "[(os.mkdir('d'), os.chdir('d')) for _ in range(3000)]"),
    "threads": (
        Action.TASKS,
        f"[_thread.start_new_thread(time.sleep, (60,)) for _ in range({MAX_TASKS + 9})]",
    ),
    "processes": (
        Action.TASKS,
        f"[os.posix_spawnp('sleep', ['sleep', '60'], {{}}) for _ in range({MAX_TASKS + 9})]",
    ),
}


@pytest.mark.parametrize(("action", "greed"), GREED.values(), ids=GREED)
def test_code_that_passes_a_limit_is_ended(action, greed):
    code = f"import _thread, mmap, os, tempfile, time; MB = b'x' * 10**6; {greed}; time.sleep(60)"
    result = confined(code, memory=(200 if action is Action.MEMORY else 2000) * MB, disk=20 * MB)
    assert (result.returncode, [refusal.action for refusal in result.refusals]) == (137, [action])


def test_forks_that_share_their_memory_count_it_once():
    code = "import os, time; held = b'x' * 100_000_000; os.fork(); os.fork(); time.sleep(1.5)"
    assert confined(code, memory=200 * MB).returncode == 0


DAEMONS = """
import os, sys, time
if not os.fork():
    os.setsid()
    if not os.fork():
        print(os.getpid(), flush=True)
        time.sleep(60)
    os._exit(0)
sys.stdin.readline()
"""
PARENT = f"""
import subprocess
from seedswarm.sandbox import confined, grants
sandbox = confined.Sandbox(grants.policy(10**9, 10**9))
subprocess.run(sandbox.command("-c", {DAEMONS!r}), process_group=0)
"""


@pytest.mark.parametrize("ending", ["code", "warden", "parent"])
def test_a_daemon_ends_with_its_sandbox(ending):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        daemon, (warden,) = int(parent.stdout.readline()), psutil.Process(parent.pid).children()
        assert alive(daemon)
        {"code": parent.stdin.close, "warden": warden.terminate, "parent": parent.kill}[ending]()
        wait_for(lambda: not alive(daemon) and not alive(warden.pid), 20)


def test_what_it_prints_cannot_steer_a_terminal_or_fill_a_log():
    code = (
        r"import os; os.write(2, b'\x1b]52;c;x\x07hello\n'); [os.write(2, b'x' * 10**6) for _ in range(30)]"
    )
    said = confined(code).stderr
    assert said.startswith(" ]52;c;x hello\n") and said.endswith("is left out\n") and len(said) < 11 * MB


@pytest.mark.skipif(not shutil.which("cpp"), reason="needs the C preprocessor")
@pytest.mark.parametrize(
    ("processor", "header"), [("x86_64", "asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")]
)
def test_the_numbers_of_system_calls_are_the_kernels(processor, header):
    source = "\n".join([f"#include <{header}>", *(f'"{name}" __NR_{name}' for name in syscalls.TABLE)])
    done = subprocess.run(
        ["cpp", "-P", "-D__ARCH_WANT_SYS_CLONE3"], input=source, capture_output=True, text=True
    )
    if done.returncode:
        pytest.skip("needs the kernel's headers")
    found = {name: int(n) if n.isdecimal() else None for name, n in re.findall(r'"(\w+)" (\w+)', done.stdout)}
    column = list(syscalls.PROCESSORS).index(processor)
    assert found == {name: row[column] for name, row in syscalls.TABLE.items()}


def test_every_rule_is_for_a_known_call():
    from seedswarm.sandbox.rules import rules_for

    assert rules_for(replace(grants.policy(1, 1), watched=True)).keys() <= syscalls.TABLE.keys()
