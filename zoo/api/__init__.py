"""All that a plugin may import. Tensor code is in `zoo.api.batch` and `zoo.api.maths`, so this loads no torch."""

from zoo.api.algorithm import AddOn, Algorithm, Divergence, Multiple
from zoo.api.environment import Environment, Host, Wrapper
from zoo.api.errors import InputError, suggest
from zoo.api.harness import Harness, Settings
from zoo.api.hooks import hookimpl
from zoo.api.kinds import Curriculum, Feedback, Reward, Suite, Task, Terms, Verifier
from zoo.api.loading import installed_tasks
from zoo.api.method import Method, Read
from zoo.api.models import Model, ModelHandle
from zoo.api.nouns import (
    Ask,
    Attempt,
    Ending,
    Group,
    Message,
    Problem,
    Provenance,
    Request,
    Rollout,
    Splits,
    Step,
    Support,
    Turn,
    Verdict,
    has_levels,
)
from zoo.api.observer import Figures, Observer, RunEnd, RunStart, SavedBatch
from zoo.api.plugin import About, Plugin, option
from zoo.api.responses import answer_part, opens_reasoning, with_think_tags

__all__ = [
    "About",
    "AddOn",
    "Algorithm",
    "Ask",
    "Attempt",
    "Curriculum",
    "Divergence",
    "Ending",
    "Environment",
    "Feedback",
    "Figures",
    "Group",
    "Harness",
    "Host",
    "InputError",
    "Message",
    "Method",
    "Model",
    "ModelHandle",
    "Multiple",
    "Observer",
    "Plugin",
    "Problem",
    "Provenance",
    "Read",
    "Request",
    "Reward",
    "Rollout",
    "RunEnd",
    "RunStart",
    "SavedBatch",
    "Settings",
    "Splits",
    "Step",
    "Suite",
    "Support",
    "Task",
    "Terms",
    "Turn",
    "Verdict",
    "Verifier",
    "Wrapper",
    "answer_part",
    "has_levels",
    "hookimpl",
    "installed_tasks",
    "opens_reasoning",
    "option",
    "suggest",
    "with_think_tags",
]
