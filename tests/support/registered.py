"""The files of a run whose `register` file names a module beside it."""

from textwrap import dedent

RUN = '[objective]\nuse = "gym"\nenv = "Paying-v0"\nregister = "register.py"\n[stop]\ngenerations = 3\n'
REGISTER = 'import gymnasium\ngymnasium.register("Paying-v0", "paying:Paying", max_episode_steps=3)\n'


def paying(pay):
    """An environment that pays this much for each step, less the square of the action."""
    return f"""\
import gymnasium, numpy as np
class Paying(gymnasium.Env):
    pay = {pay}
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1), {{}}
    def step(self, action):
        return self.np_random.uniform(-1, 1, 1), self.pay - float(action[0]) ** 2, False, False, {{}}
"""


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))
