"""A pretrained model that learns within minutes on a CPU."""

from pathlib import Path
from typing import Any

from zoo.api import About, Suite


class Sums135m(Suite):
    name = "sums-135m"
    about = About("Two-digit sums with SmolLM2-135M-Instruct, which it downloads. A run takes minutes on a CPU.")

    def settings(self) -> dict[str, Any]:
        return {
            "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
            "caveat": "A model of 135M parameters, trained for a few batches, shows how fast a method draws out what "
            "pretraining put there. It cannot tell which method teaches new skills, or is best for a large model.",
            "task": "sums",
            "budget": "8e12flops",
            "prompts": 4,
            "group_size": 8,
            "updates": 2,
            "lr": 1e-5,
            "max_tokens": 16,
            "samples": 4,
            "limit": 96,
            "evaluations": 2,
            "threads": 1,
            "save_models": False,
        }

    def tuned_file(self) -> Path:
        return Path(__file__).with_name("tuned.json")
