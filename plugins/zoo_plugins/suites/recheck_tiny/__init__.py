"""The suite for self-correction. `recipe.py` rebuilds its model."""

from pathlib import Path
from typing import Any

from zoo.api import About, Suite

MODEL = Path(__file__).parent / "model"
ASK, REVISE = "check", "again"


class RecheckTiny(Suite):
    name = "recheck-tiny"
    about = About("Answer, check and revise, with a 0.10M-parameter model that ships in the package.")

    def settings(self) -> dict[str, Any]:
        return {
            "model": str(MODEL),
            "caveat": "A model of 0.10M parameters shows whether a method's gain comes from the first attempt or from "
            "revising it. It cannot tell whether a large model finds its own mistakes.",
            "task": f"self-correct:task=pair:options={{terse=true}}:check=true:ask={ASK}:revise={REVISE}",
            "template": "{prompt}",
            "budget": "4e10flops",
            "prompts": 16,
            "group_size": 8,
            "updates": 4,
            "lr": 4e-4,
            "lr_schedule": "linear",
            "lr_warmup": 0.1,
            "max_tokens": 4,
            "observation_tokens": 12,
            "samples": 8,
            "limit": 256,
            "base_temperatures": [0.3, 0.5, 0.7, 1.3],
            "threads": 1,
        }

    def tuned_file(self) -> Path:
        return Path(__file__).with_name("tuned.json")
