"""What must not get out: a host's name, a path, and history to a banned node."""

import json
import urllib.request

import pytest

from benchmarks.shared.commands import free_address, wait_for
from seedswarm.core.errors import without_folders
from support import customised, refusal, run_text

HOST = "janes-laptop"
FAILING = """
import platform

class Failing:
    def initial(self, seed):
        return [1.0, 2.0]

    def loss(self, params, sample):
        if sample % 3 == 0:
            raise ValueError(f"on {platform.node()}.example.org, {__file__} is wrong")
        return float(params @ params)

    def report(self, params):
        open(__file__ + ".missing")
"""
ENDLESS = run_text(None, objective="dimensions = 40, wait = 0.01")


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("No such file: '/home/jane/model/obs.txt'", "No such file: '.../obs.txt'"),
        ('File "/srv/Jane Doe/my runs/fit.py", line 3', 'File ".../fit.py", line 3'),
        ("cannot enter /home/jane or /Users/jane.doe", "cannot enter ~ or ~"),
        (r"cannot read C:\Users\Jane Doe\sim\in.dat: denied", "cannot read .../in.dat: denied"),
        (r"'D:\\jane\\in.dat' or \\server\jane\in.dat", "'.../in.dat' or .../in.dat"),
        ("its errors ended: ...me/jane/sim/run.sh: 3: failed", "its errors ended: .../run.sh: 3: failed"),
        ("TMPDIR=/scratch/jane/tmp, file:///data/jane/x", "TMPDIR=.../tmp, file:.../x"),
        *(
            (same, same)
            for same in ("3 m/s/s is over a / b / c", "model/rain.dat is short", "(a)/(b)/2 at 1/2/2026")
        ),
    ],
)
def test_a_path_is_cut_down_to_its_last_name(text, public):
    assert without_folders(text) == public


def test_the_page_shows_no_hosts_name_and_no_folder(shell):
    shell.env |= customised(shell, f"import platform; platform.node = lambda: {HOST!r}")
    for person in ("owner", "volunteer"):
        shell.write(f"{person}-home/fit.py", FAILING)
    shell.write("run.toml", run_text(12, objective='use = "owner-home/fit.py:Failing"'))
    server = shell.serve("--wait-for", 1)
    node = shell.start(
        "join", *shell.invites(server), "--objective", "volunteer-home/fit.py:Failing", "--workers", 1
    )
    server.succeed()
    node.succeed()
    watcher = shell.start("watch", "run", "--page", page := free_address())
    wait_for(lambda: "watch the run" in watcher.err)
    shown = json.load(urllib.request.urlopen(f"http://{page}/status.json"))
    (name,) = {member["name"] for member in shown["nodes"]} - {"anchor"}
    assert f"Others know this node as {name}." in node.err
    assert (
        "on (host), .../fit.py is wrong" in str(shown["events"])
        and "'.../fit.py.missing'" in shown["report_error"]
    )
    assert not any(private in json.dumps(shown) for private in (HOST, "-home", shell.folder.name))
    # Only the owner's own anchor tells the owner more.
    told = server.err + shell.run("history", "run", "--points")
    assert "owner-home" in told and "volunteer-home" not in told and HOST not in told


def serve(shell, folder, text):
    shell.write("run.toml", text)
    return shell.start("serve", "run.toml", "--dir", folder, "--listen", shell.address, "--no-page")


@pytest.mark.slow
def test_a_ban_holds_in_the_owners_next_run_until_it_is_lifted_there(shell):
    first = serve(shell, "run", ENDLESS)
    node = shell.join(shell.invites(first)[0], "rogue", "--stay")
    wait_for(lambda: "Working for" in node.err)
    first.process.terminate()
    first.wait()
    # The first run is never served again, so the node hears nothing of this.
    shell.run("ban", "run", "rogue")
    second = serve(shell, "second", ENDLESS.replace("40", "50"))
    assert "banned this node from another run" in refusal(node)
    assert [member["state"] for member in shell.status("second")["nodes"] if member["name"] == "rogue"] == [
        "banned"
    ]
    shell.run("unban", "second", "rogue")
    shell.start("join", "--dir", "rogue")
    wait_for(lambda: "rogue is now trusted" in second.err)


@pytest.mark.slow
def test_a_peer_gives_a_banned_node_no_history_even_without_the_coordinator(shell):
    server, address = serve(shell, "run", ENDLESS), free_address()
    (invite,) = shell.invites(server)
    peer, rogue = shell.join(invite, "peer", "--share", address), shell.join(invite, "rogue")
    wait_for(lambda: "Working for" in peer.err and "Working for" in rogue.err)

    def sync():
        goal = shell.status()["generation"] + 3
        wait_for(lambda: shell.status("peer")["generation"] >= goal)
        return shell.start("sync", "rogue", "--peer", address)

    shell.run("ban", "run", "rogue")
    assert "banned" in refusal(rogue)
    held, refused = shell.status("rogue")["generation"], sync()
    assert refusal(refused) and "this node is banned from the run" in refused.err
    for command in (server, peer):
        command.process.terminate()
        command.wait()
    peer = shell.start("join", "--dir", "peer")
    wait_for(lambda: "trying again" in peer.err)
    assert refusal(refused := shell.start("sync", "rogue", "--peer", address)) and "is banned" in refused.err
    assert shell.status("rogue")["generation"] == held
    shell.run("unban", "run", "rogue")
    serve(shell, "run", ENDLESS)
    sync().succeed()
    assert shell.status("rogue")["generation"] > held
