"""A search's arrays are NumPy's on the CPU and torch's on a GPU. Importing torch takes a second and 500 MB."""

from importlib import import_module
from typing import Any

import numpy as np

from surehand.messages import Array

type Values = Any  # of either library


def library_of(values: Values) -> Any:
    return np if isinstance(values, np.ndarray) else import_module("torch")


def on_host(values: Values) -> Any:
    """As NumPy's."""
    return values if isinstance(values, np.ndarray) else values.cpu().numpy()


def beside(batch: Values, values: Array) -> Values:
    """With a batch's type, and on its device."""
    return values.astype(batch.dtype) if isinstance(batch, np.ndarray) else batch.new_tensor(values)


def picked(batch: Values, samples: Values) -> Values:
    """`batch[..., samples]`, in a third of the time."""
    return batch.take(samples, -1) if isinstance(batch, np.ndarray) else batch.index_select(-1, samples)
