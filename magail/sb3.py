"""Our discriminator and motion library under Stable-Baselines3's PPO. Needs the extra `sb3`."""

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
import torch

from magail.algo.amp import AMP
from magail.algo.learner import Metrics
from magail.base.errors import InputError, require
from magail.buffers.transitions import Transitions
from magail.envs.features.style import StyleFeatures
from magail.envs.gym.spaces import flatten
from magail.experts.load import load_expert
from magail.training.settings import Request, resolve

if not TYPE_CHECKING:
    require("stable_baselines3", "sb3", "magail.sb3")
from stable_baselines3.common.callbacks import BaseCallback

STATES = "amp_states"  # in `info`: the step's two states, on their way to the callback


class MotionPrior:
    """The clips and the discriminator. Takes `magail.train`'s options, with the same presets."""

    def __init__(self, env: str = "HumanoidDirection", expert: Any = None, **options: Any) -> None:
        settings = resolve(Request(env=env, expert=expert, algo="amp", **options))
        config, source = settings.config, settings.source
        if config.disc.absorbing or options.get("balance_rewards"):
            raise InputError(
                "absorbing and balance_rewards need whole rollouts, which a wrapper never sees."
            )
        self.spec, self.start_prob = source.spec, config.ppo.expert_start_prob
        self.velocity_clip = source.body.velocity_clip if source.body else np.inf
        self.library = load_expert(settings.expert, source, config.run, as_motion=True).data
        self.style = StyleFeatures(source.rig) if source.rig else None
        self.amp = AMP(self.library, source.spec, config.ppo, style=self.style, **vars(config.disc))
        self.disc = self.amp.disc

    def __getstate__(self) -> dict[str, Any]:
        """Workers only score: they need no optimiser and no replay."""
        return {key: value for key, value in vars(self).items() if key != "amp"}

    def update(self, states: np.ndarray) -> Metrics:
        """Train the discriminator, after adding the policy's pairs [B, 2, state] to the replay."""
        self.amp.replay.add(self.amp.rows(Transitions(*torch.from_numpy(states).unbind(dim=1))))
        return self.amp.train_disc()

    def save(self, folder: Path | str) -> Path:
        """Write the discriminator, with its normaliser and optimiser, as `folder`/model.pth."""
        return self.amp.save_models(folder)

    def load(self, file: Path | str) -> None:
        self.amp.load_models(file)


class AMPWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Mixes the style reward into the env's, and starts some episodes from reference frames."""

    def __init__(self, env: gymnasium.Env[Any, Any], prior: MotionPrior) -> None:
        super().__init__(env)
        self.prior, self.disc = prior, copy.deepcopy(prior.disc)
        self._from_reference = False

    def set_discriminator(self, weights: dict[str, np.ndarray]) -> None:
        self.disc.load_state_dict({key: torch.from_numpy(value) for key, value in weights.items()})

    def _see(self, obs: Any) -> None:
        """A body's state is read from MuJoCo, as a wrapper may have changed the observation."""
        spec, style = self.prior.spec, self.prior.style
        if spec.settable:
            data, clip = self.get_wrapper_attr("data"), self.prior.velocity_clip
            state = [data.qpos[-spec.position_dim :], data.qvel.clip(-clip, clip)]
            self._state = np.concatenate(state, dtype=np.float32)
        else:
            self._state = flatten(spec.obs_parts, obs)[: spec.state_dim]
        self._features = torch.from_numpy(self._state)
        if style:
            self._features = style(self._features)

    def _reset_body(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """The innermost env's reset, and then perhaps a start from a reference frame."""
        body: Any = self.unwrapped
        obs, info = type(body).reset(body, seed=seed, options=options)
        self._from_reference = bool(self.np_random.random() < self.prior.start_prob)
        if not self._from_reference:
            return obs, info
        generator = torch.Generator().manual_seed(int(self.np_random.integers(2**62)))
        state = self.prior.library.sample_states(1, generator)[0].double().numpy()
        if not hasattr(body, "set_state"):
            return type(body).reset(body, options={"state": state})
        positions, velocities = np.split(state, [self.prior.spec.position_dim])
        body.set_state(np.pad(positions, (body.model.nq - len(positions), 0)), velocities)
        return body._get_obs(), info

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        # From inside, so that every wrapper between sees the reference start as any other.
        vars(self.unwrapped)["reset"] = self._reset_body
        try:
            obs, info = self.env.reset(seed=seed, options=options)
        finally:
            del vars(self.unwrapped)["reset"]
        self._see(obs)
        return obs, info | {"reference_state_init": self._from_reference}

    @torch.no_grad()
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        state, features, config = self._state, self._features, self.disc.config
        self._see(obs)
        style = float(self.disc.objective.reward(self.disc(torch.cat([features, self._features]))))
        total = config.task_weight * float(reward) + config.imitation_weight * style
        info = info | {"task_reward": float(reward), "amp_reward": style, "total_reward": total}
        info["reference_state_init"] = self._from_reference
        info[STATES] = np.stack([state, self._state])
        return obs, total, terminated, truncated, info


class AMPCallback(BaseCallback):
    """Trains the discriminator after each rollout, and sends its weights to every `AMPWrapper`.

    With `save_path`, it is saved there every `save_every` rollouts and at the end.
    """

    def __init__(
        self, prior: MotionPrior, save_path: Path | str | None = None, save_every: int = 10
    ) -> None:
        super().__init__()
        self.prior, self.save_path, self.save_every = prior, save_path, save_every
        self._states: list[np.ndarray] = []
        self._rollouts = 0

    def _send(self) -> None:
        weights = {key: value.numpy() for key, value in self.prior.disc.state_dict().items()}
        self.training_env.env_method("set_discriminator", weights)

    def _on_training_start(self) -> None:
        if not self.training_env.has_attr("set_discriminator"):
            raise InputError("AMPCallback needs each env wrapped in AMPWrapper.")
        self._send()

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            self._states.append(info[STATES])
            for key in ("task_reward", "amp_reward", "total_reward"):
                self.logger.record_mean(f"amp/{key}", info[key])
        return True

    def _on_rollout_end(self) -> None:
        for key, value in self.prior.update(np.stack(self._states)).items():
            self.logger.record(key, value)
        self._states.clear()
        self._send()
        self._rollouts += 1
        if self._rollouts % self.save_every == 0:
            self._on_training_end()

    def _on_training_end(self) -> None:
        if self.save_path is not None:
            self.prior.save(self.save_path)
