"""The suite for games and self-play. `recipe.py` rebuilds its model."""

from pathlib import Path
from typing import Any

from zoo.api import About, Suite

MODEL = Path(__file__).parent / "model"


class TicTacToeTiny(Suite):
    name = "tictactoe-tiny"
    about = About("Tic-tac-toe against an exact solver, with a 0.10M-parameter model that ships in the package.")

    def settings(self) -> dict[str, Any]:
        return {
            "model": str(MODEL),
            "caveat": "A model of 0.10M parameters shows whether playing itself teaches a policy as much as playing a "
            "perfect opponent. It cannot tell whether that transfers to reasoning.",
            "task": "tictactoe:terse=true",
            "template": "{prompt}",
            "budget": "5e10flops",
            "prompts": 16,
            "group_size": 8,
            "updates": 4,
            "lr": 8e-4,
            "lr_schedule": "linear",
            "lr_warmup": 0.1,
            "max_tokens": 2,
            "observation_tokens": 8,
            "samples": 8,
            "limit": 256,
            "base_temperatures": [0.3, 0.5, 0.7, 1.3],
            "threads": 1,
        }

    def tuned_file(self) -> Path:
        return Path(__file__).with_name("tuned.json")
