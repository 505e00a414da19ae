"""A database of an earlier format, as it is opened."""

import json
import shutil
import sqlite3
import zlib
from contextlib import closing

import pytest

from seedswarm.core.errors import UserError
from seedswarm.storage import store
from seedswarm.storage.stored_chain import stored_profile
from seedswarm.util import folders
from seedswarm_coordinator import status
from seedswarm_coordinator.hub.store import HubStore
from support import ROOT


@pytest.fixture(params=["0.1.0", "0.3.0"])
def run(request, tmp_path):
    shutil.unpack_archive(ROOT / f"tests/released/{request.param}-folders.zip", tmp_path)
    return tmp_path / "run"


def plainly(run):
    return closing(sqlite3.connect(run / store.FILE, isolation_level=None))


def shape(db):
    tables = db.execute("SELECT name FROM sqlite_schema ORDER BY name").fetchall()
    columns = [db.execute("SELECT * FROM pragma_table_info(?)", name).fetchall() for name in tables]
    return tables, columns, db.execute("PRAGMA user_version").fetchone()


def test_it_gets_the_shape_of_a_new_one_and_keeps_its_members(run):
    with plainly(run) as db:
        before = [json.loads(fields) for (fields,) in db.execute("SELECT fields FROM members")]
    with HubStore.existing(run) as upgraded, HubStore(":memory:") as new:
        assert shape(upgraded.db) == shape(new.db)
        for member, fields in zip(upgraded.members(), before, strict=True):
            del fields["errors"]
            assert fields.items() <= vars(member).items()
        assert len(before) == 2


def test_a_damaged_member_stays_banned_and_a_profile_loses_only_its_retired_key(run):
    profile = {"texts": {"aaaaaaaa": "b"}, "tidied": {"cccccccc": "d"}}
    with plainly(run) as db:
        db.execute("UPDATE members SET fields = '[' || fields WHERE rowid = 2")
        db.execute("REPLACE INTO notes VALUES ('profile', ?)", [json.dumps(json.dumps(profile))])
    with HubStore.existing(run) as upgraded:
        assert [member.standing for member in upgraded.members()] == ["anchor", "banned"]
        assert stored_profile(upgraded).texts == profile["texts"]


def test_the_answers_of_an_open_round_are_kept(run):
    entry = json.dumps({"member": "ab", "answers": [[1.5]], "error": ""}).encode()
    with plainly(run) as db:
        db.execute("CREATE TABLE IF NOT EXISTS journal (number INTEGER PRIMARY KEY, data BLOB)")
        db.execute("DELETE FROM journal")
        for check in (zlib.crc32(entry), 0):
            db.execute("INSERT INTO journal VALUES (NULL, ?)", [entry + check.to_bytes(4, "little")])
    with HubStore.existing(run) as upgraded:
        assert upgraded.evaluations.journal() == [{"member": "ab", "answers": [[1.5]], "errors": []}]


def test_it_is_left_alone_while_an_earlier_release_works_in_it(run):
    before = (run / store.FILE).read_bytes()
    with folders.claimed(run, folders.RUN_KEY), pytest.raises(UserError, match="stop that one first"):
        HubStore.existing(run)
    assert (run / store.FILE).read_bytes() == before


def test_one_that_cannot_be_written_is_read_all_the_same(run, monkeypatch):
    before, connect = (run / store.FILE).read_bytes(), sqlite3.connect

    def read_only(path, **options):
        # A file's rights would not stop root.
        return connect(path if path == ":memory:" else f"{path.as_uri()}?mode=ro", uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    found = status.read(run)
    assert (found["generation"], [node["state"] for node in found["nodes"]]) == (70, ["anchor", "trusted"])
    assert (run / store.FILE).read_bytes() == before
