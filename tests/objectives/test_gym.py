import json
import random
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from pydantic import ValidationError

from seedswarm.core.errors import UserError
from seedswarm.core.limits import SAMPLE_RANGE
from seedswarm.objectives.builtin.gym import gif
from seedswarm.objectives.builtin.gym.objective import DEFAULT_MAX_STEPS, Gym
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from support import exported

ONE = spaces.Box(1, 2, (1,))
TWO_ACTIONS = spaces.Discrete(2)
Unscaled = partial(Gym, normalize=False)


class Recorder(gymnasium.Env):
    """Shows one observation for ever, pays `reward` at each step and remembers what it was given."""

    def __init__(self, observation_space, observation, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        self.observation = observation
        self.reward = 1
        self.seeds, self.actions = [], []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        return self.observation, {}

    def step(self, action):
        self.actions.append(action)
        return self.observation, self.reward, False, False, {}


@pytest.fixture(autouse=True)
def restore_registry():
    before = set(gymnasium.registry)
    yield
    for name in set(gymnasium.registry) - before:
        del gymnasium.registry[name]


def recorder(observes=ONE, observation=ONE.low, acts=TWO_ACTIONS):
    env = Recorder(observes, observation, acts)

    def make(reward=1):
        env.reward = reward
        return env

    gymnasium.register("Recorder-v0", make)
    return env


def test_cartpole_matches_a_plain_gymnasium_loop():
    weights = np.array([[0, 0, 0, 0], [0, 0, 1.0, 0]])
    env = gymnasium.make("CartPole-v1")
    observation, _ = env.reset(seed=11)
    total, done = 0, False
    while not done:
        observation, reward, done, _, _ = env.step(int(np.argmax(weights @ observation)))
        total += reward
    assert Unscaled(env="CartPole-v1").loss(weights.ravel(), 11) == -total


def test_a_balancing_policy_reaches_the_time_limit():
    params = np.array([0, 0, 0, 0, 0.1, 0.5, 10, 2])
    params.flags.writeable = False
    assert Unscaled(env="CartPole-v1", report_episodes=2).report(params) == {"return": 500}
    assert Unscaled(env="CartPole-v1", max_steps=40).loss(params, 0) == -40


def test_a_linear_policy_starts_at_zero_and_a_network_follows_its_seed():
    assert Unscaled(env="CartPole-v1").initial(3).tolist() == [0] * 8
    assert Unscaled(env="CartPole-v1", bias=True).initial(3).tolist() == [0] * 10
    assert Gym(env="CartPole-v1").initial(3).tolist() == [0] * 10
    network = Unscaled(env="CartPole-v1", hidden=[8])
    assert len(network.initial(3)) == 8 * 5 + 2 * 9
    assert np.array_equal(network.initial(3), network.initial(3))
    assert not np.array_equal(network.initial(3), network.initial(4))


def test_hidden_layers_use_tanh_and_biases():
    env = recorder(acts=spaces.Box(-np.inf, np.inf, (1,)))
    Unscaled(env="Recorder-v0", hidden=[2], max_steps=1).loss(np.array([1, 2, 0.5, -3, 4, 5, 0.25]), 0)
    assert env.actions[0] == pytest.approx([4 * np.tanh(1.5) + 5 * np.tanh(-1) + 0.25])


def test_the_report_uses_seeds_that_training_cannot():
    env = recorder()
    objective = Unscaled(env="Recorder-v0", episodes=3, max_steps=2, options={"reward": 1.5})
    assert objective.loss(np.zeros(2), SAMPLE_RANGE - 1) == -3
    assert len(set(env.seeds)) == 3 and max(env.seeds) < SAMPLE_RANGE
    assert objective.report(np.zeros(2)) == {"return": 3}
    assert len(set(env.seeds[3:])) == 100 and min(env.seeds[3:]) >= SAMPLE_RANGE


def test_an_endless_environment_is_capped():
    recorder()
    assert Unscaled(env="Recorder-v0").loss(np.zeros(2), 0) == -DEFAULT_MAX_STEPS


@pytest.mark.parametrize(
    ("space", "outputs", "action"),
    [
        (spaces.Discrete(3, start=-1), [5, 1, 2], -1),
        (spaces.MultiDiscrete([2, 3], start=[10, 0]), [0, 1, 0, 0, 1], [11, 2]),
        (spaces.MultiDiscrete([[2], [2]]), [0, 1, 1, 0], [[1], [0]]),
        (spaces.MultiBinary([1, 3]), [1, -1, 0], [[1, 0, 0]]),
        (spaces.Box(-1, 2, (2, 2)), [-5, 0, 0.5, 1e300], [[-1, 0.5], [1.25, 2]]),
        (spaces.Box(16, 28, (3,)), [-1, 0, 0.5], [16, 22, 25]),
        (spaces.Box(0, 6, (2,), np.int64), [-0.4, 9], [2, 6]),
        (spaces.Box(3, 3, (1,)), [5], [3]),
        (spaces.Box(16, np.inf, (2,)), [-1, 2], [16, 18]),
        (spaces.Box(-np.inf, 5, (2,)), [-7, 7], [-7, 5]),
        (spaces.Box(-np.finfo(np.float32).max, np.finfo(np.float32).max, (1,)), [2], [2]),
    ],
)
def test_outputs_become_valid_actions(space, outputs, action):
    env = recorder(acts=space)
    objective = Unscaled(env="Recorder-v0", max_steps=1)
    assert len(objective.initial(0)) == len(outputs)
    objective.loss(np.array(outputs, float), 0)
    assert np.array_equal(env.actions[0], action) and env.actions[0] in space


@pytest.mark.parametrize(
    ("space", "observation", "vector"),
    [
        (spaces.Discrete(3, start=1), 2, [0, 1, 0]),
        (spaces.Box(0, 9, (2, 2)), np.array([[1, 2], [3, 4]]), [1, 2, 3, 4]),
        (spaces.Tuple([TWO_ACTIONS, ONE]), (1, np.array([2])), [0, 1, 2]),
        (spaces.Dict(a=ONE, b=TWO_ACTIONS), {"a": np.array([2]), "b": 0}, [2, 1, 0]),
    ],
)
def test_observations_are_flattened(space, observation, vector):
    env = recorder(space, observation, spaces.Box(-np.inf, np.inf, (len(vector),)))
    Unscaled(env="Recorder-v0", max_steps=1).loss(np.eye(len(vector)).ravel(), 0)
    assert env.actions[0].tolist() == vector


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"observes": spaces.Box(0, 255, (96, 96, 3), np.uint8)}, "observes images"),
        ({"observes": spaces.Box(0, 1, (3, 64, 64))}, "observes images"),
        ({"observes": spaces.Dict(a=ONE, b=spaces.Box(0, 255, (84, 84), np.uint8))}, "observes images"),
        ({"observes": spaces.Sequence(ONE)}, "varying size"),
        ({"acts": spaces.Text(4)}, "takes Text actions"),
    ],
)
def test_unsupported_spaces_are_named(keys, message):
    recorder(**keys)
    with pytest.raises(UserError, match=message):
        Unscaled(env="Recorder-v0")


def test_register_runs_a_local_file_that_may_name_itself(tmp_path):
    path = tmp_path / "envs.py"
    path.write_text(
        "import gymnasium\n"
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "gymnasium.register('Short-v0', f'{__name__}:CartPoleEnv', max_episode_steps=3)\n"
    )
    assert Unscaled(env="Short-v0", register=str(path)).loss(np.zeros(8), 0) == -3
    path.write_text("1 / 0")
    with pytest.raises(UserError, match="ZeroDivisionError"):
        Unscaled(env="Short-v0", register=str(path))


def test_an_id_cannot_import_a_module(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="`register`"):
        Gym(env="planted:CartPole-v1")
    assert "planted" not in sys.modules


def test_missing_mujoco_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium.envs.mujoco.swimmer_v5", None)
    with pytest.raises(UserError, match=r'pip install "\.\[mujoco\]"'):
        Gym(env="Swimmer-v5")


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"env": "Cartpole-v1"}, UserError, "try CartPole-v1"),
        ({"options": {"gravity": 3}}, UserError, "gravity.*check its options"),
        ({"options": {"render_mode": "human"}}, ValidationError, "options"),
        ({"hidden": [1 << 14] * 16}, UserError, "above the limit"),
        ({"hidden": [0]}, ValidationError, "hidden"),
        ({"episodes": 0}, ValidationError, "episodes"),
        ({"max_steps": 1 << 40}, ValidationError, "max_steps"),
    ],
)
def test_bad_keys_are_refused(keys, error, message):
    with pytest.raises(error, match=message):
        Gym(**{"env": "CartPole-v1"} | keys)


class Wobble(Recorder):
    """Shows two noisy inputs of very different sizes, and a constant. `error` is another machine's rounding."""

    def __init__(self, error=0.0):
        box = spaces.Box(-np.inf, np.inf, (3,), np.float64)
        super().__init__(box, None, box)
        self.error = error

    def reset(self, *, seed=None, options=None):
        self.random = np.random.default_rng(seed)
        return self.look(), {}

    def look(self):
        draws = self.random.normal(size=3)
        return (draws * [1e3, 1e-3, self.error] + [5e3, 0, 7]) * (1 + self.error)

    def step(self, action):
        return self.look(), float(action @ action), False, False, {}


def test_normalize_gives_inputs_one_size_and_ignores_constants():
    gymnasium.register("Wobble-v0", Wobble, max_episode_steps=500)
    objective = Gym(env="Wobble-v0", bias=False)
    squares = [-objective.loss(np.diag(row).ravel(), 0) / 500 for row in np.eye(3)]
    assert squares == pytest.approx([1, 1, 0], abs=0.15)
    policy = json.load(exported(objective, np.eye(3).ravel(), ".json"))
    assert policy["centre"] == pytest.approx([5e3, 0, 7], rel=0.02, abs=1e-4)
    assert policy["scale"] == pytest.approx([1e-3, 1e3, 0], rel=0.05)
    assert policy["layers"] == [{"weights": np.eye(3).tolist(), "biases": [0, 0, 0]}]


def test_rounding_between_machines_stays_rounding_after_normalize():
    gymnasium.register("Wobble-v0", Wobble, max_episode_steps=50)
    here, again, there = (Gym(env="Wobble-v0", bias=False, options={"error": e}) for e in (0, 0, 1e-13))
    assert here.loss(np.ones(9), 3) == again.loss(np.ones(9), 3)
    assert there.loss(np.ones(9), 3) == pytest.approx(here.loss(np.ones(9), 3), rel=1e-9)


class Climb(Recorder):
    """Shows a flag, and a height that each step raises by its action."""

    def __init__(self):
        height = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        super().__init__(spaces.Tuple([TWO_ACTIONS, height]), None, spaces.Box(-1, 1, (1,), np.float64))

    def reset(self, *, seed=None, options=None):
        self.height = np.zeros(1)
        return (0, self.height), {}

    def step(self, action):
        self.height = self.height + action
        return (1, self.height), 0.0, False, False, {}


def test_a_renewal_adds_the_policys_inputs_to_those_of_random_play_and_leaves_flags_alone():
    gymnasium.register("Climb-v0", Climb, max_episode_steps=100)
    objective = Gym(env="Climb-v0")
    weight, *_, mean, _, _, deviation = objective.scaling()
    objective.rescale(objective.renewed_scaling(np.array([0, 0, 0, 1.0]), 0))
    # Two points have the mean and the deviation of all the random play.
    heights = [*np.repeat([mean - deviation, mean + deviation], 50 * int(weight)), *range(100)]
    policy = json.load(exported(objective, np.zeros(4), ".json"))
    assert policy["scaling_weight"] == weight + 1
    assert policy["centre"] == pytest.approx([0, 0, np.mean(heights)])
    assert policy["scale"] == pytest.approx([1, 1, 1 / np.std(heights)])


@pytest.mark.parametrize(("reward", "renewals"), [(-100, 1), (-98, 1), (-200, 1), (-90, 2), (50, 2)])
def test_the_scaling_of_a_policy_that_has_stopped_improving_stays(reward, renewals):
    env = recorder()
    objective = Gym(env="Recorder-v0", max_steps=1)
    weight = objective.scaling()[0]
    for env.reward in (-100, reward):
        objective.rescale(objective.renewed_scaling(np.zeros(4), 0))
    assert objective.scaling()[0] == weight + renewals


def test_a_policy_that_sees_only_flags_has_no_scaling_and_no_biases():
    objective = Gym(env="FrozenLake-v1")
    assert (len(objective.scaling()), len(objective.initial(0))) == (0, 16 * 4)


class Walker(Recorder):
    def __init__(self, healthy_reward=1.0, forward_reward_weight=2.0):
        super().__init__(ONE, ONE.low, TWO_ACTIONS)
        self.reward = healthy_reward + forward_reward_weight


@pytest.mark.parametrize(
    ("keys", "loss", "reported"),
    [({}, -2, 3), ({"training_options": {}}, -3, 3), ({"options": {"healthy_reward": 5}}, -7, 7)],
)
def test_a_walker_is_trained_without_its_bonus_for_surviving_unless_a_key_says_otherwise(
    keys, loss, reported
):
    gymnasium.register("Walker-v0", Walker, max_episode_steps=1)
    objective = Unscaled(env="Walker-v0", **keys)
    assert (objective.loss(np.zeros(2), 0), objective.report(np.zeros(2))["return"]) == (loss, reported)


def test_too_many_inputs_are_not_scaled():
    recorder(spaces.Box(0, 1, (2000,)), np.ones(2000))
    assert not len(Gym(env="Recorder-v0").scaling())
    with pytest.raises(UserError, match="up to 1,023 inputs, and Recorder-v0 has 2,000"):
        Gym(env="Recorder-v0", normalize=True)


class Thermostat(gymnasium.Env):
    """Pays for a setting of 18 to 26 degrees that follows a reading. The best return is 0."""

    observation_space, action_space = spaces.Box(0, 1, (1,), np.float64), spaces.Box(16, 28, (1,))

    def __init__(self, source):
        self.source = source

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.generator = [self.np_random, np.random, random, np.random.default_rng()][self.source]
        return self.look(), {}

    def look(self):
        self.reading = self.generator.random()
        return np.array([self.reading])

    def step(self, action):
        miss = abs(float(action[0]) - 21 - 5 * self.reading)
        return self.look(), -miss, False, False, {}


def thermostat(source):
    gymnasium.register("Thermostat-v0", Thermostat, max_episode_steps=5)
    keys = f'use = "gym", env = "Thermostat-v0", report_episodes = 5, options.source = {source}'
    return RunFile.parse(f"objective = {{ {keys} }}\nstop.generations = 60")


@pytest.mark.parametrize("source", range(3), ids=["its own", "NumPy's", "Python's"])
def test_the_defaults_learn_actions_far_from_zero_whichever_generator_is_drawn_from(source, caplog):
    run = thermostat(source)
    assert InProcessRun.of(run).run(run.stop).report()["return"] > -0.5
    assert not caplog.text


def test_an_environment_that_cannot_be_seeded_is_warned_of(caplog):
    InProcessRun.of(thermostat(3))
    assert "the environment ignores its seed" in caplog.text


def test_a_gif_shows_the_policy_in_the_environments_own_time(monkeypatch):
    objective, balancing = Unscaled(env="CartPole-v1", max_steps=41), np.array([0, 0, 0, 0, 0.1, 0.5, 10, 2])

    def film(params):
        with Image.open(exported(objective, params, ".gif")) as image:
            assert (image.format, image.size) == ("GIF", (600, 400))
            return [image.seek(frame) or image.info["duration"] for frame in range(image.n_frames)]

    # 50 steps a second, of which every other one is drawn.
    assert sum(film(balancing)) == 21 * 40 > 2 * sum(film(np.zeros(8)))
    monkeypatch.setattr(gif, "MAX_FRAMES", 8)
    assert len(short := film(balancing)) <= 8 and sum(short) == 6 * 160


def test_an_environment_that_cannot_draw_says_so():
    recorder()
    with pytest.raises(UserError, match="cannot draw itself"):
        exported(Unscaled(env="Recorder-v0"), np.zeros(2), ".gif")


@pytest.mark.parametrize("module", ["PIL", "pygame"])
def test_a_gif_without_its_extra_gives_the_install_command(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=r'pip install "\.\[gif\]"'):
        exported(Unscaled(env="CartPole-v1"), np.zeros(8), ".gif")
