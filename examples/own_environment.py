"""Learns to swing Gymnasium's pendulum up from the environment's own reward, in under a minute."""

import gymnasium

from surehand.gym import Pets

agent = Pets(gymnasium.make("Pendulum-v1"))
for trial in agent.learn(5):
    print(f"return {trial.total_reward:.0f}")
