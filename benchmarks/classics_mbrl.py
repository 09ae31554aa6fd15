"""mbrl's side of the PETS comparison: its own algorithm, from its first random step to its last trial."""

import contextlib
import io
import tempfile

import gymnasium
import torch
from mbrl.algorithms import pets
from mbrl.env.termination_fns import no_termination
from omegaconf import OmegaConf

from benchmarks.classics_pets import BATCH, EPOCHS, HIDDEN, ITERATIONS, MEMBERS, PARTICLES, SAMPLES, Task
from surehand.planning.optimizers import ELITE_SHARE, MOMENTUM

LEARNING_RATE = 4e-3  # with the clipped normal, the best of those tried for it


def mbrl_pets(env: gymnasium.Env, task: Task, seed: int) -> None:
    steps = env.spec.max_episode_steps
    # Newer Hydra builds nested targets at once, where mbrl expects to be handed their settings.
    unbuilt = {"_recursive_": False}
    optimizer = {
        "_target_": "mbrl.planning.CEMOptimizer",
        "num_iterations": ITERATIONS,
        "elite_ratio": ELITE_SHARE,
        "population_size": SAMPLES,
        "alpha": MOMENTUM,
        "return_mean_elites": True,
        "clipped_normal": True,
        "device": "cpu",
    }
    agent = unbuilt | {
        "_target_": "mbrl.planning.TrajectoryOptimizerAgent",
        "action_lb": "???",
        "action_ub": "???",
        "planning_horizon": task.horizon,
        "optimizer_cfg": optimizer,
    }
    networks = unbuilt | {
        "_target_": "mbrl.models.GaussianMLP",
        "device": "cpu",
        "num_layers": len(HIDDEN),
        "hid_size": HIDDEN[0],
        "ensemble_size": MEMBERS,
        "propagation_method": "fixed_model",
        "activation_fn_cfg": {"_target_": "torch.nn.SiLU"},
    }
    algorithm = {
        "agent": agent,
        "normalize": True,
        "normalize_double_precision": True,
        "target_is_delta": True,
        "learned_rewards": False,
        "initial_exploration_steps": steps,
        "freq_train_model": steps,
        "num_particles": PARTICLES,
        "dataset_size": (1 + task.trials) * steps,
    }
    overrides = {
        "num_steps": task.trials * steps,
        "model_lr": LEARNING_RATE,
        "model_wd": 3e-5,
        "model_batch_size": BATCH,
        "validation_ratio": 0,
        "num_epochs_train_model": EPOCHS,
        "patience": EPOCHS,
    }
    settings = {
        "seed": seed,
        "device": "cpu",
        "dynamics_model": networks,
        "algorithm": algorithm,
        "overrides": overrides,
    }
    torch.manual_seed(seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        pets.train(
            env,
            no_termination,
            lambda actions, states: -task.cost(states, actions)[:, None],
            OmegaConf.create(settings),
            silent=True,
            work_dir=folder,
        )
