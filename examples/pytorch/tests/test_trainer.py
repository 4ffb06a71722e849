"""distilgpt2 through the Hugging Face Trainer. It downloads the model: full runs only."""

import os
from pathlib import Path

import pytest
import torch
from lowprec_torch import AdamW

pytestmark = pytest.mark.skipif("LOWPREC_TEST_FULL" not in os.environ, reason="not a full run")
MODEL = "distilbert/distilgpt2"
STEPS = 12


def fine_tune(folder, dtype, make_optimizer, resume=None, save=False):
    import transformers

    text = (Path(__file__).parents[3] / "LICENSE").read_text()
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text)["input_ids"]
    data = [{"input_ids": tokens[at : at + 16], "labels": tokens[at : at + 16]} for at in range(48)]
    no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype, **no_dropout)
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=STEPS,
        per_device_train_batch_size=1,
        logging_steps=1,
        save_strategy="steps" if save else "no",
        save_steps=STEPS - 4,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    optimizers = (make_optimizer(model.parameters(), lr=5e-5), None)
    trainer = transformers.Trainer(model, arguments, train_dataset=data, optimizers=optimizers)
    trainer.train(resume)
    return model, [row["loss"] for row in trainer.state.log_history if "loss" in row]


def test_distilgpt2_tracks_fp32_and_resumes(tmp_path):
    _, wanted = fine_tune(tmp_path, torch.float32, torch.optim.AdamW)
    model, losses = fine_tune(tmp_path, torch.bfloat16, AdamW, save=True)
    print("fp32", wanted, "collage_plus", losses)
    assert sum(losses[-4:]) < 0.8 * sum(losses[:4])
    assert sum(losses) == pytest.approx(sum(wanted), rel=0.03)

    resumed, _ = fine_tune(
        tmp_path, torch.bfloat16, AdamW, str(tmp_path / f"checkpoint-{STEPS - 4}")
    )
    assert all(map(torch.equal, resumed.parameters(), model.parameters()))
