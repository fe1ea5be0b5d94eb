"""Compares the step rate of the Gymnasium example with that of CartPole, resets included, in turns in one process."""

import runpy
import time
from pathlib import Path

import gymnasium
import numpy as np
from report import run_rows

EXAMPLE_PATH = Path(__file__).parents[2] / "docs" / "examples" / "intercept_env.py"
TURN_COUNT = 10
STEPS_PER_TURN = 2000


def measure_steps_s(env, actions):
    """Return the CPU time that `env` takes for `actions`, with a reset at the end of each episode."""
    start_s = time.process_time()
    for action in actions:
        _, _, is_terminated, is_truncated, _ = env.step(action)
        if is_terminated or is_truncated:
            env.reset()
    return time.process_time() - start_s


def compare_with_cartpole(report):
    envs = {
        "CartPole-v1": gymnasium.make("CartPole-v1"),
        "InterceptEnv": runpy.run_path(EXAMPLE_PATH)["InterceptEnv"](),
    }
    rng = np.random.default_rng(1)
    times_s = dict.fromkeys(envs, 0.0)
    for env in envs.values():
        env.reset(seed=1)
    for _ in range(TURN_COUNT):
        for name, env in envs.items():
            times_s[name] += measure_steps_s(env, rng.integers(env.action_space.n, size=STEPS_PER_TURN))
    for name, time_s in times_s.items():
        report.print_value(f"  {name}", TURN_COUNT * STEPS_PER_TURN / time_s, "steps/s")
    report.check_at_least("  ratio to CartPole", times_s["CartPole-v1"] / times_s["InterceptEnv"], 0.1)


if __name__ == "__main__":
    run_rows({"gymnasium": compare_with_cartpole})
