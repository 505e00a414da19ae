"""A run's folder that is trained and amended in this process, by the coordinator's own code."""

import asyncio
import json
import shlex
import sys
from functools import partial
from itertools import count

import numpy as np

from seedswarm.core.history.replay import Replay
from seedswarm.core.rounds.evaluator import Evaluator
from seedswarm.core.rounds.round import Round
from seedswarm.objectives.surveying import survey
from seedswarm.runs.building import build, build_unchecked
from seedswarm.runs.rebuilding import Rebuilder
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.archive import stored_lineage
from seedswarm.storage.seeds_file import SeedsFile
from seedswarm.storage.stored_chain import StoredChain, stored_profile
from seedswarm_coordinator.folder import RunFolder, stored_run
from seedswarm_coordinator.ledger import Ledger
from seedswarm_coordinator.stages import planning
from seedswarm_coordinator.stages.committing import carry_out
from seedswarm_coordinator.stages.fork import fork
from support import fixed
from support.replayer import replay_file

BOWL = '''"""A bowl, whose centre is the mean of a file's numbers."""

import numpy as np


class Bowl:
    local = ("data",)

    def __init__(self, data=None, box=None, count=4, first=0.0):
        self.centre = np.loadtxt(data).mean() if data else 0.5
        self.box, self.count, self.first = box, count, first

    def initial(self, seed):
        return np.full(self.count, self.first, np.float32)

    def bounds(self):
        return self.box

    def loss(self, params, sample):
        return float(((params - self.centre) ** 2).sum())
'''


def text(strategy="", objective="", top=""):
    use = "" if "use =" in objective else 'use = "bowl.py:Bowl"\n'
    keys = fixed(strategy, "\n")
    top += "" if "stop" in top else "\nstop.converged = false"
    return f"{top}\n[objective]\n{use}{objective}\n[strategy]\n{keys}\n"


async def surveyed(local, proposal):
    return survey(build(proposal, local), proposal, local)


class Run:
    """A folder with bowl.py, run.toml and the run's own folder."""

    def __init__(self, home, name="run"):
        self.home, self.path, self._forks = home, home / name, count()
        if not (home / "bowl.py").exists():
            self.write("bowl.py", BOWL)

    def write(self, name, content):
        (self.home / name).write_bytes(content.encode())
        return self.home / name

    def read(self, *parts, **named):
        return RunFile.read(self.write("run.toml", text(*parts, **named)))

    def found(self, *parts, **named):
        run = self.read(*parts, **named)
        found = asyncio.run(surveyed(run.local, run.proposal))
        with RunFolder.claim(self.path) as folder:
            folder.adopt(run)
            genesis, profile = run.genesis(found.description), found.profile
            folder.store.set_notes(genesis=genesis.data.decode(), profile=profile.pack().decode())
        return self

    def amend(self, *parts, **named):
        run = self.read(*parts, **named)
        with RunFolder.claim(self.path) as folder:
            generation = StoredChain(folder.store).generation
            plan = asyncio.run(planning.plan(folder.store, generation, run, partial(surveyed, run.local)))
            with folder.store.transaction():
                carry_out(folder, run, plan)
        return plan

    def fork(self, generation, *parts, **named):
        run, new = self.read(*parts, **named), Run(self.home, f"{self.path.name}-{next(self._forks)}")
        with RunFolder.visit(self.path) as folder:
            return new, asyncio.run(fork(folder, generation, new.path, run, partial(surveyed, run.local)))

    def train(self, generations):
        """Returns the parameters and any renewed scaling, as a node that has replayed the whole chain holds them."""
        with RunFolder.claim(self.path) as folder:
            store, chain = folder.store, StoredChain(folder.store)
            ledger = Ledger(
                chain.genesis, folder.key, stored_lineage(store), store.entries, folder.saved().tuned
            )
            problem = build(store.stage().contents, stored_run(store).local, stored_profile(store))
            replay = Replay(chain.genesis, problem.space, last=chain.amendment_at(chain.generation))
            replay.apply(chain.steps(0, chain.generation))
            evaluator = Evaluator(problem.objective, replay.parameters)
            with store.transaction():
                for _ in range(generations):
                    if ledger.search.wants_scaling:
                        ledger.search.renew(evaluator.renewed_scaling(replay.generation))
                    asked = ledger.search.ask()
                    while isinstance(round := asked, Round):
                        places = (replay.decoder.locate(round, unit) for unit in range(round.units))
                        asked = ledger.search.tell(
                            [evaluator.answer(round, *each) for each in enumerate(places)]
                        )
                    store.append([ledger.commit(asked)])
                    replay.apply([asked.step])
                store.add_digests({replay.generation: replay.parameters.digest()})
            parameters, scaling = replay.parameters.current(), replay.parameters.scaling
            return np.concatenate([parameters, scaling]) if len(scaling) else parameters

    def stored(self, read):
        with RunFolder.visit(self.path) as folder:
            return read(folder.store)

    @property
    def generation(self):
        return self.stored(StoredChain).generation

    def model(self, generation=None):
        at = self.generation if generation is None else generation
        return SeedsFile.from_bytes(self.stored(lambda store: StoredChain(store).model(at)).to_bytes())

    def exported(self, generation=None):
        """The parameters that `export --at` gives."""
        model = self.model(generation)
        return model.parameters(self.stored(lambda store: Rebuilder.of(store, None, {})).space(model.stage))

    def by_the_page(self, generation=None):
        """Their digest by docs/reference/format.md, given only the start and the bounds of today's objective."""
        run = self.stored(stored_run)
        space, limits = build_unchecked(run.proposal, run.local, starts_inside=False).space, {}
        if space.scaled:
            limits = dict(
                zip(("scale", "lower", "upper"), (v.tolist() for v in space.vectors()[1:4]), strict=True)
            )
        return replay_file(self.model(generation).to_bytes(), space.start.tolist(), **limits)[0]

    def dump(self):
        return self.stored(lambda store: list(store.db.iterdump()))


PROGRAM = """
values = {name: float(value) for name, value in (word.split("=") for word in input().split())}
print((values["a"] - 7) ** 2 + (values["n"] - 3) ** 2)
"""


def program(a, n="min = 0, max = 4", name="n"):
    line = shlex.join([sys.executable, "-S", "-E", "program.py"])
    ranges = f"parameters.a = {{ {a} }}\nparameters.{name} = {{ {n}, integer = true }}"
    return f'use = "command"\nprogram = {json.dumps(line)}\n{ranges}'
