"""What an owner and a volunteer are told about a kit's sandbox, and what each option allows."""

import functools
import http.server
import json
import shutil
import socket
import sys
import threading
import urllib.error
import urllib.request
import zipfile
from contextlib import contextmanager

import pytest

from benchmarks.shared.commands import free_address, wait_for
from seedswarm.core.errors import UserError
from seedswarm.kits.confinement import Confinement, Permissions, runs_native_code
from seedswarm.objectives.local import Local
from support import ROOT, alone, customised, refusal, run_text
from support.sandboxes import AS_NEEDED, anchor_with_kit, needs_sandbox

OBJECTIVE = """
import os, socket, sys

class Fit:
    exports = (".txt",)

    def initial(self, seed):
        {building}
        return [1.0, 2.0]

    def loss(self, params, sample):
        {evaluating}
        return float(params @ params)

    def export(self, params, file, suffix):
        {exporting}
"""
RUN = run_text(2, "population = 4", 'use = "fit.py:Fit"')
KIT = "--kit", "run.kit", "--yes"
OLD_KERNEL = """
import sys
if sys.platform == "linux":
    from seedswarm.sandbox import landlock
    landlock.LEAST_VERSION = 99
"""


def project(shell, building="pass", evaluating="pass", exporting="pass"):
    shell.write("fit.py", OBJECTIVE.format(building=building, evaluating=evaluating, exporting=exporting))
    shell.write("run.toml", RUN)
    shell.write("private/table", "3")
    return shell.folder / "private/table"


def finishes(commands):
    server, node = commands
    return "finished" in server.succeed() and node.succeed()


@needs_sandbox
def test_a_refused_file_is_named_with_its_option_first_to_the_owner_and_then_to_the_volunteer(shell):
    table = project(shell, building=f"open({str(shell.folder / 'private/table')!r})")
    advice = f"tried to read {table} (--allow-read {table} would allow that)"
    assert advice in refusal(shell.start("pack", "run.toml"))
    assert not list(shell.folder.glob("*.kit*"))
    assert f"--kit run.kit --allow-read {table}" in shell.run(
        "pack", "run.toml", "--allow-read", "private/table"
    )
    server, node = anchor_with_kit(shell)
    assert advice in refusal(node)
    node = shell.join(shell.invites(server)[1], "node", *KIT, "--allow-read", "private")
    assert finishes((server, node)) and f"read {table.parent}, because of --allow-read" in node.err


@needs_sandbox
@pytest.mark.slow
def test_a_refused_connection_is_reported_while_the_node_works(shell):
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as listener:
        project(shell, evaluating=f"socket.create_connection({listener.getsockname()}).close()")
        advice = "tried to use the network (--allow-network would allow that)"
        assert advice in refusal(shell.start("pack", "run.toml"))
        shell.run("pack", "run.toml", "--allow-network")
        server = shell.serve("--wait-for", 1)
        node = shell.join(shell.invites(server)[0], "node", *KIT)
        wait_for(lambda: advice in node.err)
        server.succeed()
        shutil.rmtree(shell.folder / "run")
        node.wait()
        shutil.rmtree(shell.folder / "node")
        assert finishes(anchor_with_kit(shell, "--allow-network")) and not shell.status()["failures"]


@needs_sandbox
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("x=$(cat $(echo {hidden} | rev))", "--allow-read {table} would"),
        ("x=$LICENCE", "none of your environment variables"),
    ],
    ids=["file", "variable"],
)
def test_pack_notices_a_wrapper_that_ignores_what_it_lacks(shell, script, cause):
    table = project(shell)
    shell.write("model/sim.sh", script.format(hidden=str(table)[::-1]) + '\necho "loss = 1$x"\n')
    objective = 'use = "command", program = "sh sim.sh", parameters = { x = { min = 0, max = 1 } }'
    shell.write("model/run.toml", run_text(objective=objective))
    said = refusal(shell.start("pack", "model/run.toml", LICENCE="3"))
    assert "a loss of 1, where your own files give 13" in said and cause.format(table=table) in said


@needs_sandbox
@pytest.mark.slow
def test_a_refusal_that_changes_nothing_at_the_start_still_gets_a_warning(shell):
    (tools := shell.folder / "tools/lib").mkdir(parents=True)
    for path in (tools / "table", tools.with_name("pyvenv.cfg")):
        path.touch()
    project(shell, evaluating=f"os.system('cat {tools}/table')")
    warning = f"(--allow-read {tools.parent} would allow that). It went on all the same"
    packing = shell.start("pack", "run.toml")
    assert packing.succeed() and warning in packing.err
    assert finishes(anchor_with_kit(shell))
    scoring = shell.start("evaluate", "node")
    assert scoring.succeed() and warning in scoring.err


@needs_sandbox
@pytest.mark.slow
def test_threads_do_not_spin_while_a_result_is_evaluated_in_a_sandbox_or_outside(shell):
    project(shell, building="print('waits', os.environ.get('OMP_WAIT_POLICY'), file=sys.stderr)")
    shell.run("pack", "run.toml")
    assert finishes(anchor_with_kit(shell))
    for folder in ("run", "node"):
        scoring = shell.start("evaluate", folder)
        assert scoring.succeed() and "waits PASSIVE" in scoring.err


@needs_sandbox
def test_code_that_needs_to_read_about_itself_works_at_the_second_try_and_fails_no_unit(shell):
    project(shell, evaluating="open('/proc/self/status').read()")
    shell.run("pack", "run.toml")
    assert alone(RUN, shell.folder)[1] in finishes(anchor_with_kit(shell))
    assert not shell.status()["failures"]


@needs_sandbox
def test_a_limit_that_is_passed_is_named_with_its_option(shell):
    project(shell, building="self.held = b'x' * 500_000_000; __import__('time').sleep(2)")
    shell.run("pack", "run.toml", "--unconfined")
    said = refusal(anchor_with_kit(shell, "--max-memory", "400MB")[1])
    assert "took over 400.0 MB of memory (a larger --max-memory" in said


@needs_sandbox
def test_a_node_that_resumes_or_exports_is_still_confined(shell):
    table = shell.folder / "private/table"
    swap = f"os.remove(file.name); os.symlink({str(table)!r}, file.name)"
    project(shell, building="print('sees', os.environ.get('TOKEN'), file=sys.stderr)", exporting=swap)
    shell.run("pack", "run.toml")
    assert finishes(anchor_with_kit(shell, TOKEN="secret"))
    shell.write("run.toml", RUN.replace("generations = 2", "generations = 3"))
    server, again = shell.serve("--no-anchor"), shell.start("join", TOKEN="secret")
    assert finishes((server, again))
    digest = shell.status()["digest"]
    shell.run("export", "node", "-o", "m.seeds")
    (kit,) = shell.folder.glob("node/kit-*/files/fit.py")
    assert "sees None" in again.err
    for words in (["verify", "node"], ["evaluate", "m.seeds", "--objective", f"{kit}:Fit"]):
        assert digest in (command := shell.start(*words, TOKEN="secret")).succeed()
        assert "sees None" in command.err
    assert "as a plain file" in refusal(shell.start("export", "node", "-o", "stolen.txt"))
    assert not (shell.folder / "stolen.txt").exists()


@needs_sandbox
def test_an_export_that_would_fill_the_disk_is_not_copied_out(shell):
    project(shell, exporting="file.truncate(10**8)")
    shell.run("pack", "run.toml")
    assert finishes(anchor_with_kit(shell))
    assert "wrote over 20.0 MB" in refusal(
        shell.start("export", "node", "-o", "huge.txt", "--max-disk", "20MB")
    )
    assert not (shell.folder / "huge.txt").exists()


def test_without_a_sandbox_native_code_needs_its_own_option_and_data_does_not(shell):
    project(shell, building="print('the code ran')")
    shell.env |= customised(shell, OLD_KERNEL)
    assert "not tried in a sandbox" in shell.run("pack", "run.toml")
    server, node = anchor_with_kit(shell)
    reason = "Linux 5.19 or later" if sys.platform == "linux" else "only Linux can confine it"
    assert reason in refusal(node) and "add --unconfined" in node.err and "the code ran" not in node.err
    node = shell.join(shell.invites(server)[1], "node", *KIT, "--unconfined")
    assert finishes((server, node)) and "could read or change any of your files" in node.err
    shutil.rmtree(shell.folder / "run")
    shutil.rmtree(shell.folder / "node")
    shutil.copy(ROOT / "examples/plants.csv", shell.folder)
    shell.write("run.toml", (ROOT / "examples/plants.toml").read_text().replace("= 150", "= 1"))
    shell.run("pack", "run.toml")
    assert finishes(commands := anchor_with_kit(shell)) and "It has no native code" in commands[1].err


@pytest.mark.parametrize(
    ("use", "values", "is_native"),
    [
        ("command", {"program": "model.wasm --fast", "files": "a b"}, False),
        ("command", {"program": "sh model.wasm"}, True),
        ("causal_lm", {"model": "m", "data": "d"}, False),
        ("causal_lm", {"model": "m", "reward": "r.py:f"}, True),
        ("gym", {"register": "r.py"}, True),
        # An amendment could turn to the objective that takes the second key.
        ("classify", {"data": "d", "register": "r.py"}, True),
        ("a-plug-in", {"script": "s"}, True),
    ],
)
def test_what_counts_as_native_code_and_so_cannot_go_to_ray(tmp_path, use, values, is_native):
    local = Local().updated(None, values, tmp_path / f"kit-{'0' * 32}/files")
    assert runs_native_code(use, local) == is_native
    assert Confinement.choose(use, local, Permissions(unconfined=True), on_ray=True) is None
    if is_native:
        with pytest.raises(UserError, match=r"Ray.*add --unconfined"):
            Confinement.choose(use, local, Permissions(), on_ray=True)


@needs_sandbox
def test_only_what_the_volunteer_names_beside_a_kit_can_be_read(tmp_path):
    for name in ("mine", "private"):
        (tmp_path / name).write_text("")
    words, kit = f"a {tmp_path / 'private'} b", tmp_path / f"kit-{'0' * 32}"
    local = Local().updated(f"{words}.py:Fit", {"program": words}, kit / "files")
    local = local.updated(None, {"files": "mine / ."}, tmp_path)
    readable = Confinement(local, Permissions()).policy("command").readable
    assert [path for path in readable if path.startswith(str(tmp_path))] == [str(tmp_path / "mine")]
    assert "/" not in readable


@contextmanager
def web_server(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_kit_at_a_url_runs_only_if_the_run_has_signed_it(shell):
    project(shell, building="print('the code ran')")
    server = shell.serve("--wait-for", 1)
    (invite,) = shell.invites(server)
    shell.run("pack", "run.toml", "-o", "private/run.kit")
    # Its code is still the run's, so only the signature tells it apart.
    with zipfile.ZipFile(
        shutil.copy(shell.folder / "private/run.kit", shell.folder / "private/other.kit"), "a"
    ) as kit:
        kit.writestr("files/extra.txt", "")
    with web_server(shell.folder / "private") as site:

        def join(name):
            return shell.join(invite, "node", "--kit", f"{site}/{name}", "--yes", *AS_NEEDED)

        for name, cause in [
            ("other.kit", "has not signed the kit"),
            ("none", "answered 404"),
            ("table", "no kit"),
        ]:
            assert cause in refusal(node := join(name)) and "the code ran" not in node.err
            assert not list(shell.folder.glob("node/kit*"))
        assert finishes((server, join("run.kit")))


@pytest.mark.slow
def test_the_page_serves_the_kit_to_those_who_hold_an_invite(shell):
    project(shell)
    shell.run("pack", "run.toml", "--allow-network")
    server = shell.serve("--wait-for", 1, "--kit", "run.kit", "--page", page := free_address())
    (invite,), url = shell.invites(server), f"http://{page}/kit"
    assert f"seedswarm join {invite} --kit {url} --allow-network\n" in server.out
    assert f"--kit {url} --allow-network" in shell.run("invite", "run", "--message", "--from", "s.whl")
    # As if it had been packed on another machine.
    shutil.rmtree(shell.folder / "home")
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(url)
    revoked = shell.run("invite", "run", "--name", "guest").strip()
    shell.run("revoke", "run", "guest")
    assert "an invite that is still valid" in refusal(shell.join(revoked, "guest", "--kit", url))
    assert "kit" not in json.dumps(json.load(urllib.request.urlopen(f"http://{page}/status.json")))
    assert finishes((server, shell.join(invite, "node", "--kit", url, "--yes", *AS_NEEDED)))
    # After an amendment, a member fetches the new kit without giving its invite again.
    project(shell, building="'amended'")
    shell.run("pack", "run.toml")
    shell.write("run.toml", RUN.replace("generations = 2", "generations = 4"))
    server = shell.serve("--amend", "--wait-for", 1, "--kit", "run.kit", "--page", page)
    shell.invites(server)
    assert finishes((server, shell.start("join", "--dir", "node", "--kit", url, "--yes")))
