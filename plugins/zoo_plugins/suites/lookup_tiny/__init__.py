"""The suite for tool use. `recipe.py` rebuilds its model."""

from pathlib import Path
from typing import Any

from zoo.api import About, Suite

MODEL = Path(__file__).parent / "model"


class LookupTiny(Suite):
    name = "lookup-tiny"
    about = About("Multi-hop look-up with a search tool, and a 0.14M-parameter model that ships in the package.")

    def settings(self) -> dict[str, Any]:
        return {
            "model": str(MODEL),
            "caveat": "A model of 0.14M parameters shows whether a method can learn to use a tool from rewards. It "
            "cannot tell which method is best for a large agent.",
            "task": "lookup:terse=true",
            "template": "{prompt}",
            "budget": "1.3e11flops",
            "prompts": 16,
            "group_size": 8,
            "updates": 4,
            "lr": 8e-4,
            "lr_schedule": "linear",
            "lr_warmup": 0.1,
            # The longest well-formed reply has 4 tokens, so it ends before the last fifth of the cap.
            "max_tokens": 6,
            "observation_tokens": 8,
            "samples": 4,
            "limit": 256,
            "base_temperatures": [0.3, 0.5, 0.7, 1.3],
            "threads": 1,
        }

    def tuned_file(self) -> Path:
        return Path(__file__).with_name("tuned.json")
