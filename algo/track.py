"""Motion tracking (Peng et al. 2018; Liao et al. 2025)."""

from collections.abc import Mapping
from typing import Any

from magail.base.errors import InputError
from magail.envs.protocol import EnvSpec

from .config import HOLD_OPTIONS, PPO_OPTIONS, START_OPTIONS, DiscConfig
from .learner import Metrics, StateDict
from .ppo import PPO
from .threads import wide_vectors

# The env draws its own starts, and the reference's own actions are the head start.
TRACKING_OPTIONS = PPO_OPTIONS - {*HOLD_OPTIONS, *START_OPTIONS, "rehearse"}


class Track(PPO):
    """PPO in an env that is given the clips as its reference, and pays for following them."""

    preset_sections = "track"
    options = TRACKING_OPTIONS
    expert_kind = "reference"

    @classmethod
    def check(cls, spec: EnvSpec, disc: DiscConfig, given: Mapping[str, Any]) -> None:
        if given.get("task_weight") == 0:
            raise InputError("--algo track learns from its reward, so --task-weight cannot be 0.")

    def iterate(self) -> Metrics:
        with wide_vectors():
            return super().iterate()

    def inherit(self, saved: StateDict) -> None:
        """A tracker's critic knows what a fall costs on any clip, and a new one would undo that."""
        own = {name: weights.shape for name, weights in self.critic.state_dict().items()}
        theirs = {name: weights.shape for name, weights in saved.get("critic", {}).items()}
        if own == theirs and "disc" not in saved:
            self.critic.load_state_dict(saved["critic"])
