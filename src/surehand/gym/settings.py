"""Each agent's settings, which it takes as keyword arguments."""

from typing import Annotated

from pydantic import Field

from surehand.kernels.networks import MAX_UNITS
from surehand.models.ensemble import Propagation
from surehand.planning.optimizers import Method
from surehand.schema import Number, Positive, Schema

Count = Annotated[int, Field(ge=1)]


class AgentSettings(Schema):
    seed: int = Field(0, ge=0)
    angles: tuple[int, ...] = Field((), description="Which numbers of the flat observation are angles in rad.")
    trial_steps: Count | None = Field(None, description="By default the environment's own limit, or else 200.")
    random_steps: int | None = Field(None, ge=2, description="Before any learning. By default a trial, up to 200.")


class MpcSettings(AgentSettings):
    horizon: Count = Field(20, description="Steps that a plan looks ahead.")
    optimizer: Method = "cem"
    samples: int = Field(192, ge=8, description="Candidates of an iteration, rounded up to the kernel's width.")
    iterations: Count = 5
    particles: int = Field(5, ge=2)
    propagation: Propagation = "posterior"
    spread: Positive = Field(0.5, description="The first samples' deviation, in half ranges of the action.")
    smoothness: Number = Field(2.0, ge=0, description="How their power falls with frequency. 0 is white noise.")
    sharpness: Number | None = Field(None, ge=0, description="If given, `learn` minimises expected free energy.")


class PetsSettings(MpcSettings):
    members: int = Field(5, ge=2)
    hidden: tuple[Annotated[Count, Field(le=MAX_UNITS)], ...] = (64, 64, 64)
    epochs: Count = Field(25, description="Passes over all the data after each trial.")
    batch: Count = 32
    learning_rate: Positive = 0.01


class GpMpcSettings(MpcSettings):
    spread: Positive = 1.0
    smoothness: Number = Field(1.0, ge=0)
    points: Count = Field(96, description="The most inducing points.")


class PilcoSettings(AgentSettings):
    horizon: Count | None = Field(None, description="Steps that the policy is judged over. By default a trial, to 40.")
    points: Count = Field(64, description="The most inducing points.")
    basis_functions: Count = 30
    iterations: Count = Field(40, description="Of BFGS, for each policy after each trial.")
    restarts: int = Field(4, ge=0, description="New policies that compete with the present one after each trial.")
    starts: Count = Field(1, description="Gaussians that stand for where a trial begins.")
