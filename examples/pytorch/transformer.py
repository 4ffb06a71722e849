"""A small word-level transformer, and one training run of it under any optimizer."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lowprec_torch
import torch
import torch.nn.functional as F
from collage_fp8 import CollageFp8
from scaled_linear import scaled_linear
from torch import Tensor
from torch.amp.grad_scaler import GradScaler

VOCABULARY, CONTEXT, BATCH, HEADS = 1024, 16, 8, 4
WIDTH, LAYERS, PEAK_RATE = 64, 2, 1e-3
# torch.optim.AdamW, on parameters of these types.
PEERS = {"torch fp32": torch.float32, "torch bf16": torch.bfloat16}
# Collage at 8 bits, which is not among lowprec_torch's recipes.
COLLAGE_FP8 = "collage_fp8"
# Mixed Precision Training's own method: fp16 throughout, a master copy and a loss scale.
FP16 = "fp16 master"
# Before a recipe's name: Muon for the blocks' matrices, and AdamW for the rest.
MUON = "muon "
# In place of a key of scaled_linear.PRODUCTS: both operands of every product are bf16.
BF16 = "bf16"


def read_words(path: Path) -> Tensor:
    words = re.findall(r"\w+|\S", path.read_text(errors="replace").lower())
    if len(words) < 20 * CONTEXT:
        raise ValueError(f"'{path}' has {len(words)} words, and training needs {20 * CONTEXT}")
    common = Counter(words).most_common(VOCABULARY - 1)
    numbers = {word: number for number, (word, _) in enumerate(common, 1)}
    return torch.tensor([numbers.get(word, 0) for word in words])


class Transformer(torch.nn.Module):
    """Products are taken in fp32, as a tensor core accumulates them. Activations are rounded to
    `activations`, and so are their gradients."""

    def __init__(self, width: int, layers: int, dtype: torch.dtype, activations: torch.dtype):
        super().__init__()

        def matrix(rows: int, columns: int, scale: float) -> torch.nn.Parameter:
            return torch.nn.Parameter((torch.randn(rows, columns) * scale).to(dtype))

        self.words, self.places = matrix(VOCABULARY, width, 1), matrix(CONTEXT, width, 1)
        shapes = [(3, 1), (1, 1), (4, 1), (1, 4)] * layers
        self.blocks = torch.nn.ParameterList(
            matrix(rows * width, columns * width, (3 * columns * width) ** -0.5)
            for rows, columns in shapes
        )
        self.head = matrix(VOCABULARY, width, (3 * width) ** -0.5)
        self.activations = activations
        self.read: Callable[[Tensor], Tensor] = Tensor.float  # A weight, as products take it.
        self.watch: Callable[[Tensor], None] | None = None  # Sees gradients before their rounding.
        self.products: str | None = None  # For the blocks, as scaled_linear takes them.
        self.noise = lowprec_torch.Noise(torch.initial_seed())

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        if self.products == BF16:
            y = F.linear(x.bfloat16().float(), weight.float())
        elif self.products is not None and weight is not self.head:
            self.noise = self.noise._replace(step=self.noise.step + 1)
            y = scaled_linear(x, weight, self.products, self.noise)
        else:
            y = F.linear(x, self.read(weight))
        y = y.to(self.activations).float()
        if self.watch is not None:
            y.register_hook(self.watch)
        return y

    def forward(self, text: Tensor) -> Tensor:
        """The mean loss of predicting each word but the first."""
        x = F.embedding(text[:, :-1], self.read(self.words)) + self.read(self.places)
        for first in range(0, len(self.blocks), 4):
            mix, out, up, down = (self.blocks[first + at] for at in range(4))
            mixed = self.linear(F.layer_norm(x, x.shape[-1:]), mix)
            q, k, v = mixed.unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
            attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.linear(attended.transpose(1, 2).flatten(2), out)
            x = x + self.linear(F.relu(self.linear(F.layer_norm(x, x.shape[-1:]), up)), down)
        logits = self.linear(F.layer_norm(x, x.shape[-1:]), self.head)
        return F.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


@dataclass
class Run:
    name: str
    beta2: float
    seed: int
    steps: int
    products: str | None = None


@dataclass
class Outcome:
    run: Run
    validation_loss: float = math.nan
    bytes_per_parameter: float = 0
    curve: list[tuple[int, float, float]] = field(default_factory=list)  # Step, loss, quality.
    exponents: list[int] = field(default_factory=list)  # Of fp16's gradients, unscaled, from -60.


def build(run: Run) -> tuple[Transformer, torch.optim.Optimizer]:
    fp16 = run.name == FP16
    dtype = PEERS.get(run.name, torch.half if fp16 else torch.bfloat16)
    model = Transformer(WIDTH, LAYERS, dtype, torch.half if fp16 else torch.float32)
    if run.products is not None:
        model.products, model.activations = run.products, torch.bfloat16
    shared: dict[str, Any] = {
        "lr": PEAK_RATE,
        "betas": (0.9, run.beta2),
        "eps": 1e-8,
        "weight_decay": 0.01,
    }
    if run.name.startswith(MUON):
        rest = {"params": [model.words, model.places, model.head], "use_muon": False}
        groups: list[dict[str, Any]] = [{"params": list(model.blocks)}, rest]
        return model, lowprec_torch.Muon(
            groups,
            PEAK_RATE,
            weight_decay=0.01,
            adjust_lr_fn="match_rms_adamw",
            adamw_betas=(0.9, run.beta2),
            recipe=run.name.removeprefix(MUON),
            seed=run.seed,
        )
    if run.name in PEERS:
        return model, torch.optim.AdamW(model.parameters(), fused=True, **shared)
    if run.name == COLLAGE_FP8:
        optimizer = CollageFp8(model.parameters(), run.seed, **shared)
        model.read = optimizer.read
        return model, optimizer
    recipe = "master" if fp16 else run.name
    return model, lowprec_torch.AdamW(model.parameters(), recipe=recipe, seed=run.seed, **shared)


def held_bytes(model: Transformer, optimizer: torch.optim.Optimizer) -> int:
    state = [array for arrays in optimizer.state.values() for array in arrays.values()]
    tensors = [*model.parameters(), *(w.grad for w in model.parameters()), *state]
    apart = optimizer.held.values() if isinstance(optimizer, CollageFp8) else ()
    sizes = [t.untyped_storage().nbytes() for t in tensors if isinstance(t, Tensor)]
    return sum([*sizes, *(held.bytes for held in apart)])


def train(run: Run, words: Tensor) -> Outcome:
    torch.set_num_threads(1)
    torch.manual_seed(run.seed)
    outcome = Outcome(run)
    split = len(words) * 9 // 10
    windows = words[:split].unfold(0, CONTEXT + 1, 1)
    model, optimizer = build(run)
    scaler = GradScaler("cpu", enabled=run.name == FP16)
    batches = torch.Generator().manual_seed(run.seed)
    losses = []
    for step in range(1, run.steps + 1):
        rate = PEAK_RATE * (0.55 + 0.45 * math.cos(math.pi * (step - 1) / run.steps))
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.zero_grad()
        loss = model(windows[torch.randint(len(windows), (BATCH,), generator=batches)])
        scaler.scale(loss).backward()
        quality = math.nan
        if step % 50 == 0 and isinstance(optimizer, lowprec_torch.AdamW) and run.name != FP16:
            descent = optimizer.measured_step()
            quality = descent.quality / descent.ideal
        else:
            scaler.step(optimizer)
            scaler.update()
        losses.append(loss.item())
        if step % 50 == 0:
            outcome.curve.append((step, sum(losses[-50:]) / 50, quality))

    weights = sum(w.numel() for w in model.parameters())
    outcome.bytes_per_parameter = held_bytes(model, optimizer) / weights
    if run.name == FP16:
        seen: list[Tensor] = []
        model.watch = lambda gradient: seen.append(gradient.flatten() / 2**16)
        (model(windows[:: len(windows) // BATCH][:BATCH]) * 2**16).backward()
        model.watch, gradients = None, torch.cat(seen)
        exponents = gradients[gradients != 0].frexp().exponent - 1
        outcome.exponents = torch.bincount(exponents.clamp(min=-60) + 60).tolist()
    with torch.no_grad():
        held_out = words[split:].unfold(0, CONTEXT + 1, CONTEXT)
        parts = [model(part).item() * len(part) for part in held_out.split(64)]
    outcome.validation_loss = sum(parts) / len(held_out)
    return outcome
