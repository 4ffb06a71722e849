"""lowprec's fused low-precision optimizers, as torch.optim optimizers, and its quantisers."""

import torch  # noqa: F401  Loads the libraries that the extension links against.

from ._adam_family import Adam, AdEMAMix, ScheduleFreeAdamW
from ._adamw import AdamW, Descent
from ._muon import Muon
from ._one_moment import SGD, Lion
from ._parameter import RECIPES
from ._quantize import FORMATS, Noise, Quantized, quantize, quantize_both

__all__ = [
    "FORMATS",
    "RECIPES",
    "SGD",
    "AdEMAMix",
    "Adam",
    "AdamW",
    "Descent",
    "Lion",
    "Muon",
    "Noise",
    "Quantized",
    "ScheduleFreeAdamW",
    "quantize",
    "quantize_both",
]
