"""A model on disk: a folder with model.json and weights.safetensors."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from surehand.errors import InputError
from surehand.kernels.rollout import Dynamics
from surehand.messages import JOINTS, Array
from surehand.models.basis import Basis, pack_basis
from surehand.models.card import Kind, ModelCard, model_folder
from surehand.models.ensemble import LEARNED_SIZE, Networks, WorldModel, pack, state_size
from surehand.models.process import Posterior, pack_posterior
from surehand.robot.arm import Arm
from surehand.settings import Settings

CARD, WEIGHTS, SOURCE = "model.json", "weights.safetensors", "model.py"
UNSEEN = np.empty((0, LEARNED_SIZE))

Learned = Networks | Basis | Posterior


@dataclass(frozen=True)
class Module:
    """A user's torch module: the file that defines `build`, and its `state_dict()`."""

    source: Path
    weights: Mapping[str, Any]


@contextmanager
def new_model_folder(out: Path) -> Iterator[Path]:
    """An empty folder that becomes `out` if the block ends well, and otherwise leaves nothing."""
    if out.exists():
        raise InputError(f"--out: {out} exists; a model is never overwritten, so remove it or name another folder")
    staging = None
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(dir=out.parent, prefix=".partial-"))
        (folder := staging / "model").mkdir()
        yield folder
        for path in folder.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        folder.rename(out)
    except OSError as error:
        raise InputError(f"--out: {out}: {error.strerror}") from None
    finally:
        if staging:
            shutil.rmtree(staging)


def save_model(
    folder: Path, learned: Learned | Module, settings: Settings, trained_on: str, seen: Array = UNSEEN
) -> None:
    """`seen` are (n, 14) landmarks of the training data."""
    kind: Kind = "ensemble"
    tensors, source = {"seen": seen}, b""
    if isinstance(learned, Module):
        kind, source = "torch", learned.source.read_bytes()
        tensors |= {f"module.{name}": value.detach().cpu().numpy() for name, value in learned.weights.items()}
        (folder / SOURCE).write_bytes(source)
    elif isinstance(learned, Posterior | Basis):
        kind = "gp" if isinstance(learned, Posterior) else "basis"
        tensors |= asdict(learned)
    else:
        tensors |= network_tensors(learned)
    digest = write_tensors(folder, tensors, source)
    ModelCard(
        kind=kind,
        robot=settings.robot,
        rate=settings.rate,
        control_mode=settings.control_mode,
        hash=digest,
        trained_on=trained_on,
    ).write(folder / CARD)


def network_tensors(networks: Networks) -> dict[str, Any]:
    tensors = {"variance_range": networks.variance_range}
    for index, (weight, bias) in enumerate(networks.layers):
        tensors |= {f"weight.{index}": weight, f"bias.{index}": bias}
    return tensors


def write_tensors(folder: Path, tensors: Mapping[str, Any], source: bytes = b"") -> str:
    """Returns the content hash."""
    data = safetensors.numpy.save({name: np.asarray(value, np.float32, order="C") for name, value in tensors.items()})
    (folder / WEIGHTS).write_bytes(data)
    return hashlib.sha256(data + source).hexdigest()


def read_tensors(folder: Path, digest: str, card: str, source: bytes = b"") -> dict[str, Any]:
    """The weights, checked against the hash in the file `card`. Call it inside `damage_named`."""
    data = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(data + source).hexdigest() != digest:
        raise ValueError(f"its hash{f', with {SOURCE},' if source else ''} is not the one in {card}")
    tensors = safetensors.numpy.load(data)
    tensors.pop("seen", None)
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError("it holds a non-finite number")
    return tensors


@contextmanager
def damage_named(field: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{field}: {folder / WEIGHTS} is damaged: {error}") from None


def training_landmarks(folder: Path) -> Array:
    return safetensors.numpy.load_file(folder / WEIGHTS).get("seen", UNSEEN)


def load_model(arm: Arm, folder: Path | None = None) -> WorldModel:
    """By default, the model that the settings name. A damaged one, or one for another robot or rate, is refused."""
    if arm.settings.compliant and not (folder or arm.settings.model):
        return WorldModel.prior(arm)  # what a spring does depends on the arm's own load, so none is shipped
    settings, folder = arm.settings, folder or model_folder(arm.settings)
    card = ModelCard.read(folder / CARD)
    for name in ("robot", "rate", "control_mode"):
        if getattr(card, name) != getattr(settings, name):
            raise InputError(
                f"model: {folder} is for {name} {getattr(card, name)}, not {getattr(settings, name)}; "
                "make one for these settings with `surehand pretrain`"
            )
    if settings.device == "cuda" and card.kind != "ensemble":
        raise InputError(f"device: cuda runs only ensembles, and {folder} is of kind {card.kind}")
    with damage_named("model", folder):
        tensors = read_tensors(folder, card.hash, CARD, (folder / SOURCE).read_bytes() if card.kind == "torch" else b"")
        if card.kind == "torch":
            from surehand.models.torch_model import TorchModel  # the other kinds need no torch

            weights = {name.removeprefix("module."): value for name, value in tensors.items()}
            return TorchModel(arm, folder / SOURCE, weights, card.hash).in_mode_of(arm)
        learned = {"ensemble": _ensemble, "basis": _basis, "gp": _process}[card.kind](arm, tensors)
        return WorldModel(learned, arm.actuator, card.hash).in_mode_of(arm)


def _ensemble(arm: Arm, tensors: dict[str, np.ndarray]) -> Dynamics:
    return pack(networks_in(tensors, state_size(arm) + JOINTS, LEARNED_SIZE), arm.actuator)


def _basis(arm: Arm, tensors: dict[str, np.ndarray]) -> Dynamics:
    basis = Basis(**tensors)
    if (len(basis.weights), basis.variance_range.shape[1]) != (state_size(arm) + JOINTS, LEARNED_SIZE):
        raise ValueError("it is not a model of the arm")
    return pack_basis(basis, arm.actuator)


def _process(arm: Arm, tensors: dict[str, np.ndarray]) -> Dynamics:
    posterior = Posterior(**{name: tensor.astype(float) for name, tensor in tensors.items()})
    if (
        posterior.slope.shape != (state_size(arm) + JOINTS, LEARNED_SIZE)
        or min(*posterior.signal, *posterior.noise) <= 0
    ):
        raise ValueError("it is not a process of the arm")
    return pack_posterior(posterior, arm.actuator)


def networks_in(tensors: dict[str, np.ndarray], inputs: int, outputs: int) -> Networks:
    layers = [(tensors[f"weight.{index}"], tensors[f"bias.{index}"]) for index in range(len(tensors) // 2)]
    variance_range, members = tensors["variance_range"], len(tensors["weight.0"])
    for weight, bias in layers:  # the kernel checks no bounds
        if bias.ndim != 2 or len(bias) != members or weight.shape != (members, inputs, bias.shape[1]):
            raise ValueError("its layers do not fit together")
        inputs = bias.shape[1]
    if not members or inputs != 2 * outputs or variance_range.shape != (2, outputs):
        raise ValueError("its outputs are not those of such a model")
    return Networks(layers, variance_range)
