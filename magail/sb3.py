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
from magail.base.text import Keyed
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
    """AMP's motion clips and discriminator, for a policy that another library trains.

    Args:
        env: The env's name, which gives the body and the preset.
        expert: Clips, folders or clip lists. By default they are those that ship for the env.
        options: Any other options of `magail.train`.
    """

    def __init__(
        self, env: str = "HumanoidDirection", expert: object = None, **options: object
    ) -> None:
        settings = resolve(Request(env=env, expert=expert, algo="amp", **options))
        config = settings.config
        source = settings.source
        if config.disc.absorbing or options.get("balance_rewards"):
            raise InputError(
                "absorbing and balance_rewards need whole rollouts, which a wrapper never sees."
            )
        self.spec = source.spec
        self.start_prob = config.ppo.expert_start_prob
        self.velocity_clip = source.body.velocity_clip if source.body else np.inf
        self.library = load_expert(settings.expert, source, config.run, as_motion=True).data
        self.style = StyleFeatures(source.rig) if source.rig else None
        self.amp = AMP(self.library, source.spec, config.ppo, style=self.style, **vars(config.disc))
        self.disc = self.amp.disc

    def __getstate__(self) -> Keyed:
        """Workers only score: they need no optimiser and no replay."""
        return {key: value for key, value in vars(self).items() if key != "amp"}

    def update(self, states: np.ndarray) -> Metrics:
        """Train the discriminator, after adding the policy's pairs [B, 2, state] to the replay."""
        state, next_state = torch.from_numpy(states).unbind(dim=1)
        self.amp.replay.add(self.amp.rows(Transitions(state, next_state)))
        return self.amp.train_disc()

    def save(self, folder: Path | str) -> Path:
        """Write the discriminator, with its normaliser and optimiser, as `folder`/model.pth."""
        return self.amp.save_models(folder)

    def load(self, file: Path | str) -> None:
        """Read back the model.pth that `save` wrote."""
        self.amp.load_models(file)


class AMPWrapper(gymnasium.Wrapper):
    """Mixes the style reward into the env's, and starts some episodes from reference frames.

    Each step's `info` gains `task_reward`, `amp_reward`, `total_reward` and `reference_state_init`.

    Args:
        env: A Gymnasium env of the body that `prior` was made for. It may have other wrappers.
        prior: The wrapper scores with a copy of its discriminator, which `AMPCallback` updates.
    """

    def __init__(self, env: gymnasium.Env, prior: MotionPrior) -> None:
        super().__init__(env)
        self.prior = prior
        self.disc = copy.deepcopy(prior.disc)
        self._from_reference = False

    def set_discriminator(self, weights: dict[str, np.ndarray]) -> None:
        """Take the weights of the trained discriminator, as arrays by name."""
        self.disc.load_state_dict({key: torch.from_numpy(value) for key, value in weights.items()})

    def _observe(self, obs: object) -> None:
        """Keep the current state and its style features.

        A body's state is read from MuJoCo, as a wrapper may have changed the observation.
        """
        spec = self.prior.spec
        if spec.settable:
            data = self.get_wrapper_attr("data")
            limit = self.prior.velocity_clip
            state = [data.qpos[-spec.position_dim :], data.qvel.clip(-limit, limit)]
            self._state = np.concatenate(state, dtype=np.float32)
        else:
            self._state = flatten(spec.obs_parts, obs)[: spec.state_dim]
        self._features = torch.from_numpy(self._state)
        if self.prior.style:
            self._features = self.prior.style(self._features)

    def _reset_body(
        self, *, seed: int | None = None, options: Keyed | None = None
    ) -> tuple[object, Keyed]:
        """The innermost env's reset, and then perhaps a start from a reference frame."""
        body: Any = self.unwrapped  # Gymnasium's MujocoEnv, or one that resets to a given state
        obs, info = type(body).reset(body, seed=seed, options=options)
        self._from_reference = bool(self.np_random.random() < self.prior.start_prob)
        if not self._from_reference:
            return obs, info
        generator = torch.Generator().manual_seed(int(self.np_random.integers(2**62)))
        state = self.prior.library.sample_states(1, generator)[0].double().numpy()
        if not hasattr(body, "set_state"):
            return type(body).reset(body, options={"state": state})
        positions, velocities = np.split(state, [self.prior.spec.position_dim])
        excluded_root_columns = body.model.nq - len(positions)
        body.set_state(np.pad(positions, (excluded_root_columns, 0)), velocities)
        return body._get_obs(), info

    def reset(
        self, *, seed: int | None = None, options: Keyed | None = None
    ) -> tuple[object, Keyed]:
        # From inside, so that every wrapper between sees the reference start as any other.
        vars(self.unwrapped)["reset"] = self._reset_body
        try:
            obs, info = self.env.reset(seed=seed, options=options)
        finally:
            del vars(self.unwrapped)["reset"]
        self._observe(obs)
        return obs, info | {"reference_state_init": self._from_reference}

    @torch.no_grad()
    def step(self, action: object) -> tuple[object, float, bool, bool, Keyed]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        state = self._state
        features = self._features
        self._observe(obs)

        score = self.disc(torch.cat([features, self._features]))
        style_reward = float(self.disc.objective.reward(score))
        task_reward = float(reward)
        config = self.disc.config
        total = config.task_weight * task_reward + config.imitation_weight * style_reward
        info = info | {
            "task_reward": task_reward,
            "amp_reward": style_reward,
            "total_reward": total,
            "reference_state_init": self._from_reference,
            STATES: np.stack([state, self._state]),
        }
        return obs, total, terminated, truncated, info


class AMPCallback(BaseCallback):
    """Trains the discriminator after each rollout, and sends its weights to every `AMPWrapper`.

    Args:
        prior: The one that the wrappers were given.
        save_path: A folder in which the discriminator is saved, during training and at its end.
        save_every: Rollouts between two saves.
    """

    def __init__(
        self, prior: MotionPrior, save_path: Path | str | None = None, save_every: int = 10
    ) -> None:
        super().__init__()
        self.prior = prior
        self.save_path = save_path
        self.save_every = save_every
        self._states: list[np.ndarray] = []
        self._rollouts = 0

    def _send_weights(self) -> None:
        weights = {key: value.numpy() for key, value in self.prior.disc.state_dict().items()}
        self.training_env.env_method("set_discriminator", weights)

    def _on_training_start(self) -> None:
        if not self.training_env.has_attr("set_discriminator"):
            raise InputError("AMPCallback needs each env wrapped in AMPWrapper.")
        self._send_weights()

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
        self._send_weights()
        self._rollouts += 1
        if self._rollouts % self.save_every == 0:
            self._save()

    def _on_training_end(self) -> None:
        self._save()

    def _save(self) -> None:
        if self.save_path is not None:
            self.prior.save(self.save_path)
