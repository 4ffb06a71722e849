"""distilgpt2 through the Hugging Face Trainer. It downloads the model: full runs only."""

import os
from pathlib import Path

import pytest
import torch
from lowprec_torch import AdamW

pytestmark = pytest.mark.skipif("LOWPREC_TEST_FULL" not in os.environ, reason="not a full run")
MODEL = "distilbert/distilgpt2"
STEPS = 6


class OnMasters(torch.optim.AdamW):
    """torch's fp32 AdamW on copies of bf16 parameters. The model is the same as lowprec's, so only
    the optimizer can differ: a bf16 model by itself sees small updates late."""

    def __init__(self, params, lr):
        self.model = list(params)
        super().__init__([p.detach().float() for p in self.model], lr, fused=True)

    @torch.no_grad()
    def step(self, closure=None):
        masters = self.param_groups[0]["params"]
        for master, p in zip(masters, self.model, strict=True):
            master.grad = p.grad.float()
        super().step()
        for master, p in zip(masters, self.model, strict=True):
            p.copy_(master)


def fine_tune(folder, make_optimizer, resume=None, save=False):
    import transformers

    text = (Path(__file__).parents[3] / "LICENSE").read_text()
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text)["input_ids"]
    data = [
        {"input_ids": tokens[at : at + 8], "labels": tokens[at : at + 8]} for at in range(18, 24)
    ]
    no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="bfloat16", **no_dropout)
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=STEPS,
        per_device_train_batch_size=1,
        logging_steps=1,
        save_strategy="steps" if save else "no",
        save_steps=STEPS - 2,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    example = torch.tensor([tokens[20:28]])

    def fixed_loss():
        with torch.no_grad():
            return model(example, labels=example).loss.item()

    before = fixed_loss()
    optimizers = (make_optimizer(model.parameters(), lr=5e-5), None)
    trainer = transformers.Trainer(model, arguments, train_dataset=data, optimizers=optimizers)
    trainer.train(resume)
    losses = [row["loss"] for row in trainer.state.log_history if "loss" in row]
    return model, losses, before - fixed_loss()


def test_distilgpt2_tracks_fp32_and_resumes(tmp_path):
    _, wanted, wanted_gain = fine_tune(tmp_path, OnMasters)
    model, losses, gain = fine_tune(tmp_path, AdamW, save=True)
    print(f"loss summed over steps {sum(losses)}, fp32 {sum(wanted)}; gain {gain}, {wanted_gain}")
    assert wanted_gain > 0.5 and gain == pytest.approx(wanted_gain, rel=0.1)
    assert sum(losses) == pytest.approx(sum(wanted), rel=0.03)

    resumed, _, _ = fine_tune(tmp_path, AdamW, str(tmp_path / f"checkpoint-{STEPS - 2}"))
    assert all(map(torch.equal, resumed.parameters(), model.parameters()))
