"""A user's code imports the modules that were digested with it, and is otherwise ordinary Python."""

import importlib
import pickle
import subprocess
import sys
import traceback
from textwrap import dedent

import pytest

from seedswarm.core.errors import describe
from seedswarm.objectives.code import Code
from seedswarm.objectives.tab_needs import TabNeeds
from support.registered import put


def read(folder, files):
    put(folder, files)
    return Code.read(folder / "main.py")


def run(folder, files):
    return read(folder, files).run()


def files_of(code):
    return sorted(file.relative_to(code.path.parent).as_posix() for file in code.sources)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Installs the package `shade`, and `library`, which imports that late."""
    put(tmp_path / "site", {"shade/__init__.py": "WHO = 'installed'", "library.py": "from shade import WHO"})
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield tmp_path / "site"
    for name in ("shade", "library"):
        sys.modules.pop(name, None)


@pytest.fixture(params=["alone", "installed", "followed"])
def load(request, tmp_path):
    """Runs code whose `shade` has that name to itself, shares it with a package, or with later code."""
    if request.param == "installed":
        request.getfixturevalue("site")

    def load(files):
        module = run(tmp_path / "a", files)
        if request.param == "followed":
            run(tmp_path / "b", {"main.py": "import shade", "shade.py": "WHO = 'later'"})
        return module

    return load


@pytest.mark.parametrize("library_first", [False, True])
def test_a_module_beside_the_code_hides_an_installed_one_from_that_code_only(tmp_path, site, library_first):
    if library_first:
        importlib.import_module("library")
    main = run(tmp_path, {"main.py": "import shade, library", "shade.py": "WHO = 'mine'"})
    assert (main.shade.WHO, main.library.WHO) == ("mine", "installed")
    assert importlib.import_module("shade").WHO == "installed"


@pytest.mark.parametrize(
    "line",
    [
        "import shade.inner; return shade.inner.WHO",
        "import shade.inner as inner; return inner.WHO",
        "from shade import inner; return inner.WHO",
        "from shade.deep.far import WHO; return WHO",
        "return importlib.import_module('shade.inner').WHO",
        "return import_module('.inner', 'shade').WHO",
        "return import_module(f'shade.{name}').WHO",
        "return __import__('shade.inner').inner.WHO",
    ],
)
def test_each_way_to_import_gives_the_module_as_it_was_digested(tmp_path, load, line):
    files = {"shade/__init__.py": "", "shade/inner.py": "WHO = 'mine'"}
    files["shade/deep/far.py"] = "from ..inner import WHO"
    files["main.py"] = f"import importlib\nfrom importlib import import_module\ndef who(name): {line}"
    main = load(files)
    put(tmp_path / "a", {"shade/inner.py": "WHO = 'edited'"})
    assert main.who("inner") == "mine"


def test_two_objectives_each_have_their_own_helper_and_so_has_an_edited_one(tmp_path):
    main = "import helper\ndef late():\n    import other\n    return helper.WHO, other.WHO"
    files = {"main.py": main, "other.py": "from helper import WHO"}
    places = zip("aba", range(3), strict=True)
    mains = [run(tmp_path / name, files | {"helper.py": f"WHO = {who}"}) for name, who in places]
    assert [main.late() for main in mains] == [(0, 0), (1, 1), (2, 2)]


def test_code_does_not_get_another_objectives_module_in_place_of_a_missing_one(tmp_path):
    run(tmp_path / "a", {"main.py": "import helper", "helper.py": ""})
    with pytest.raises(ModuleNotFoundError) as caught:
        run(tmp_path / "b", {"main.py": "\nimport helper"})
    assert describe(caught.value) == "ModuleNotFoundError: No module named 'helper' (main.py, line 2)"


@pytest.mark.parametrize("name", ["added", "package.added"])
def test_a_module_that_is_added_after_the_digest_is_not_found(tmp_path, name):
    code = read(tmp_path, {"main.py": f"import {name}", "package/__init__.py": ""})
    put(tmp_path, {name.replace(".", "/") + ".py": ""})
    with pytest.raises(ModuleNotFoundError, match=name):
        code.run()


def test_circular_imports_dataclasses_and_files_beside_a_module(tmp_path, load):
    first = """
        from __future__ import annotations
        import dataclasses, typing
        from . import second
        Size = int
        @dataclasses.dataclass
        class Box:
            count: typing.ClassVar[int] = 0
            size: Size = 3
    """
    files = {"shade/__init__.py": "", "shade/first.py": first, "shade/second.py": "from . import first"}
    files["shade/data.txt"] = "7"
    files["main.py"] = """
        import importlib.resources, typing, shade.first
        def facts():
            data = importlib.resources.files(shade).joinpath("data.txt").read_text()
            return shade.first.Box().size, typing.get_type_hints(shade.first.Box)["size"], data
    """
    main = load(files)
    assert main.facts() == (3, int, "7") and main.shade.first.second.first is main.shade.first
    assert main.shade.first.__file__ == str(tmp_path / "a/shade/first.py")


PICKLED = {
    "main.py": "import shade\ndef twice(x): return shade.times(x) * 2",
    "shade.py": """
        import functools
        @functools.cache
        def times(x):
            import factor
            return x * factor.FACTOR
        class Outer:
            class Inner: pass
            @staticmethod
            def still(): pass
    """,
    "factor.py": "FACTOR = 3",
}


def test_functions_and_classes_can_be_pickled(load):
    main = load(PICKLED)
    things = [main.twice, main.shade.times, main.shade.Outer.Inner, main.shade.Outer.still]
    assert pickle.loads(pickle.dumps(things)) == things


@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=pytest.mark.slow), "fork"])
def test_a_child_process_runs_the_digested_code(tmp_path, site, method):
    script = f"""
        import multiprocessing, pathlib
        from concurrent.futures import ProcessPoolExecutor
        from seedswarm.objectives.code import Code
        mains = [Code.read(pathlib.Path(name, "main.py").absolute()).run() for name in "ab"]
        pathlib.Path("b/factor.py").write_text("FACTOR = 100")
        with ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as pool:
            print(*(pool.submit(main.twice, 1).result() for main in mains))
    """
    put(tmp_path / "a", PICKLED)
    put(tmp_path / "b", PICKLED | {"factor.py": "FACTOR = 5"})
    assert python(f"import sys; sys.path.append({str(site)!r})\n{dedent(script)}", tmp_path) == "6 10"


def python(script, folder):
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True, timeout=120).strip()


@pytest.mark.parametrize("line", ["import net", ""])
def test_a_pickle_from_the_users_own_script_finds_the_latest_objectives_class(tmp_path, line):
    main = f"import pickle\n{line}\nmodel = pickle.loads(b'cnet\\nNet\\n)R.')"
    for who in "ab":
        found = run(tmp_path / who, {"main.py": main, "net.py": f"class Net: who = {who!r}"}).model
        assert (found.who, type(found).__module__) == (who, "net")


def test_the_users_own_script_loads_what_a_renamed_module_has_pickled(tmp_path, site):
    main = run(tmp_path, {"main.py": "import shade", "shade.py": "class Net: who = 'mine'"})
    assert (
        python(f"import pickle; print(pickle.loads({pickle.dumps(main.shade.Net())}).who)", tmp_path)
        == "mine"
    )


@pytest.mark.slow
def test_numba_shares_its_cache_with_the_users_own_script(tmp_path, site):
    kernel = "import numba\n@numba.njit(cache=True)\ndef add(x): return x + 1"
    assert run(tmp_path, {"main.py": "from shade import add", "shade.py": kernel}).add(1) == 2
    script = "from shade import add; print(add(2), sum(add.stats.cache_hits.values()))"
    assert python(script, tmp_path) == "3 1"


def test_a_traceback_shows_the_line_that_ran(tmp_path, load):
    main = load({"main.py": "import shade", "shade.py": "def fail():\n    return 1 / 0"})
    put(tmp_path / "a", {"shade.py": "edited = 1\nedited = 2"})
    with pytest.raises(ZeroDivisionError) as caught:
        main.shade.fail()
    assert traceback.extract_tb(caught.tb)[-1].line == "return 1 / 0"


@pytest.mark.parametrize("file", ["shade/rows.csv", "shade/download.py"])
def test_a_folder_of_data_does_not_hide_an_installed_package(tmp_path, site, file):
    code = read(tmp_path, {"main.py": "import shade", file: ""})
    assert code.run().shade.WHO == "installed" and code.packages == {"shade"}


def test_a_file_that_imports_its_own_name_gets_the_installed_package(tmp_path, site):
    put(tmp_path, {"main.py": "import shade", "shade.py": "import shade\nWHO = 'around ' + shade.WHO"})
    for file, who in (("main.py", "around installed"), ("shade.py", "installed")):
        code = Code.read(tmp_path / file)
        assert who == code.run().shade.WHO and code.packages == {"shade"}


def test_a_helper_may_import_the_main_file(tmp_path):
    files = {"main.py": "import helper\nSIZE = 3", "helper.py": "from main import SIZE"}
    assert run(tmp_path, files).helper.SIZE == 3


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("gym.register('A-v0', entry_point='other:Env')", True),
        ("register('A-v0', f'other:{name}')", True),
        ("importlib.import_module('other')", True),
        ("for name in ['other']: import_module(name)", True),
        ("print('other', 'other:loss')", False),
        ("import_module('json'), gym.register('other', Env)", False),
    ],
)
def test_text_names_a_module_only_where_it_may_be_imported(tmp_path, line, counts):
    code = read(tmp_path, {"main.py": line, "other.py": "import pandas, third", "third.py": ""})
    assert files_of(code) == (["main.py", "other.py", "third.py"] if counts else ["main.py"])
    assert TabNeeds.of_code(code).lacking == ({"the module pandas"} if counts else set())


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_package_may_hold_a_link_to_another(tmp_path):
    put(tmp_path, {"elsewhere/__init__.py": "WHO = 'linked'", "package/__init__.py": ""})
    (tmp_path / "package/linked").symlink_to(tmp_path / "elsewhere")
    assert run(tmp_path, {"main.py": "from package.linked import WHO"}).WHO == "linked"
