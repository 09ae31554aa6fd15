"""Agents that learn any Gymnasium environment with continuous spaces, on Surehand's models and search."""

from surehand.gym.agent import Agent, Trial
from surehand.gym.costs import Saturating
from surehand.gym.mpc import GpMpc, Pets
from surehand.gym.pilco import Pilco

__all__ = ["Agent", "GpMpc", "Pets", "Pilco", "Saturating", "Trial"]
