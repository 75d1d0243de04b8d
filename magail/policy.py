"""Trained policies, as functions from the plain env's observation to its action."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from magail.algo.config import PPOConfig
from magail.algo.learner import read_model, stored_blocks
from magail.algo.networks.actor import Actor
from magail.base import storage
from magail.base.errors import InputError
from magail.config.methods import method_of
from magail.envs.body.file import stored_body
from magail.envs.gym.masks import MASK, legal_actions, stack_masks
from magail.envs.gym.spaces import env_action, flatten
from magail.envs.protocol import EnvSpec
from magail.envs.source import EnvLike, EnvSource, env_name
from magail.envs.tasks.goals import GOALS
from magail.envs.tasks.registry import ROBOT
from magail.envs.teams.roster import Roster
from magail.envs.teams.scene import Scene
from magail.envs.teams.source import CrowdSource, TeamSource, source_of


class Policy:
    """Takes one NumPy observation or a batch, and answers in the env's units.

    A call gives the most likely action, unless it is not `deterministic`. `seed` is for samples.
    One with a history remembers what it was given, so call `reset` when an episode begins.
    """

    def __init__(self, actor: Actor, deterministic: bool = True, seed: int | None = None) -> None:
        self.actor, self.spec, self.deterministic = actor, actor.spec, deterministic
        self.generator = torch.Generator()
        self.generator.seed() if seed is None else self.generator.manual_seed(seed)
        self._memory: torch.Tensor | None = None

    def reset(self, mask: Any = None) -> None:
        """Forget the episode so far: in every row of a batch, or in those where `mask` is true."""
        if mask is None or self._memory is None:
            self._memory = None
        else:
            self._memory[torch.as_tensor(mask, dtype=torch.bool).reshape(-1)] = 0

    def __call__(self, obs: Any, deterministic: bool | None = None, action_mask: Any = None) -> Any:
        """The action. `action_mask` is the env's, where that is not part of the observation."""
        rows = flatten(self.spec.obs_parts, obs)
        legal = legal_actions(self.spec, obs, {MASK: action_mask})
        actions = self.act(rows.reshape(-1, rows.shape[-1]), deterministic, legal)
        return env_action(self.spec, actions.reshape(*rows.shape[:-1], self.spec.action_dim))

    def sample(self, obs: Any, action_mask: Any = None) -> Any:
        """An action with the noise that the policy had in training."""
        return self(obs, deterministic=False, action_mask=action_mask)

    @torch.no_grad()
    def act(
        self, rows: np.ndarray, deterministic: bool | None = None, legal: np.ndarray | None = None
    ) -> np.ndarray:
        """Action rows [N, action] for flat observations [N, obs] and any mask [N, choices]."""
        if self._memory is not None and len(self._memory) != len(rows):
            self.reset()  # another number of rows is another set of episodes
        device = self.actor.device
        seen = self.actor.stack_frames(torch.from_numpy(rows).to(device), self._memory)
        self._memory = seen if self.actor.remembers else None
        mask = None
        if legal is not None:
            mask = torch.from_numpy(legal).reshape(-1, legal.shape[-1]).to(device)
        if deterministic is None:
            deterministic = self.deterministic
        if deterministic:
            return self.actor(seen, mask).cpu().numpy()
        distribution = self.actor.distribution
        params = self.actor.params(self.actor.network_input(seen), mask)
        return distribution.to_env(distribution.sample(params, self.generator)).cpu().numpy()


class TeamPolicy:
    """Takes a dict of observations by agent, and answers with a dict of actions."""

    def __init__(
        self, actor: Any, roster: Roster, deterministic: bool = True, seed: int | None = None
    ) -> None:
        self.actor, self.roster, self.deterministic = actor, roster, deterministic
        self.spec = roster[0].spec
        seeds = (seed if seed is None else seed + 2**40 * team for team in range(len(roster)))
        self.members = [
            Policy(one, deterministic, own) for one, own in zip(actor, seeds, strict=True)
        ]
        self._teams: dict[Hashable, int] = {}

    def reset(self) -> None:
        """It remembers nothing. This is so that any policy can be reset."""

    def _team_of(self, key: Hashable, obs: Any) -> int | None:
        """The team of the agent under `key`, or None if that entry is no agent's."""
        if key in self._teams:
            return self._teams[key]
        fitting = []
        cause = ""
        for team in self.roster.candidates(str(key)):
            try:
                flatten(self.roster[team].spec.obs_parts, obs)
                fitting.append(team)
            except InputError as error:
                cause = f" {error}"
        # PettingZoo allows other entries beside the agents', such as `common`.
        if not fitting and not self.roster.named_by(str(key)):
            return None
        if len(fitting) != 1:
            names = ", ".join(team.name for team in self.roster)
            raise InputError(f"The agent {key} fits not one of the teams {names}.{cause}")
        self._teams[key] = fitting[0]
        return fitting[0]

    def __call__(
        self,
        obs: Mapping[Any, Any],
        deterministic: bool | None = None,
        action_mask: Mapping[Any, Any] | None = None,
    ) -> dict[Any, Any]:
        """The actions. `action_mask` has the masks, by agent, that are not in the observations."""
        if not isinstance(obs, Mapping):
            raise InputError("A team's policy takes a dict of observations by agent.")
        by_team: dict[int, list[Hashable]] = {}
        for agent, own in obs.items():
            team = self._team_of(agent, own)
            if team is not None:
                by_team.setdefault(team, []).append(agent)
        if obs and not by_team:
            names = ", ".join(team.name for team in self.roster)
            raise InputError(f"The agent {next(iter(obs))} fits not one of the teams {names}.")
        given = action_mask or {}
        actions: dict[Hashable, Any] = {}
        for team, agents in by_team.items():
            member = self.members[team]
            spec = member.spec
            rows = np.stack([flatten(spec.obs_parts, obs[agent]) for agent in agents])
            masks = [legal_actions(spec, obs[one], {MASK: given.get(one)}) for one in agents]
            legal = stack_masks(spec, masks)
            chosen = member.act(rows.reshape(-1, rows.shape[-1]), deterministic, legal)
            shaped = env_action(spec, chosen.reshape(*rows.shape[:-1], -1))
            actions |= dict(zip(agents, shaped, strict=True))
        return {agent: actions[agent] for agent in obs if agent in actions}

    def sample(
        self, obs: Mapping[Any, Any], action_mask: Mapping[Any, Any] | None = None
    ) -> dict[Any, Any]:
        """Actions with the noise that the policies had in training."""
        return self(obs, deterministic=False, action_mask=action_mask)


class Model:
    """A checkpoint: its policy, and what it remembers of its env and its data.

    `algo` is the class that trained it, or `module:Class`. Only one with its own actor needs that.
    """

    def __init__(self, path: Path | str, algo: Any = None) -> None:
        self.path = Path(path)
        self.saved = read_model(self.path)
        with storage.reading(path, "a model"):
            self.spec = EnvSpec.from_dict(self.saved["spec"])
            self.roster = Roster.from_list(self.saved.get("roster", ()))
            learners = list(self.saved.get("teams", [self.saved]))
        self.actors = [self._actor(learner, algo) for learner in learners]
        self.policy: Any = self.new_policy()

    def new_policy(self, deterministic: bool = True, seed: int | None = None) -> Any:
        """A `Policy`, or for several agents a `TeamPolicy`."""
        if self.roster:
            return TeamPolicy(torch.nn.ModuleList(self.actors), self.roster, deterministic, seed)
        return Policy(self.actors[0], deterministic, seed)

    def _actor(self, saved: dict[str, Any], algo: Any) -> Actor:
        path = self.path
        with storage.reading(path, "a model"):
            spec, config = EnvSpec.from_dict(saved["spec"]), PPOConfig.pick(saved["config"])
        with torch.random.fork_rng(devices=[]):
            own = saved.get("own_actor") and self._own_actor(algo, spec, config, saved["policy"])
        with storage.reading(path, "a model"), torch.random.fork_rng(devices=[]):
            actor = (own or Actor.of(spec, config)).eval()
            if blocks := stored_blocks(saved):
                actor.use_blocks(blocks)
            actor.use_activations(saved.get("activations", {}))
            actor.load_state_dict(saved["policy"])
        if not all(weights.isfinite().all() for weights in actor.state_dict().values()):
            raise InputError(f"{path} is damaged: its policy has weights that are not finite.")
        if "probe" in saved and not torch.allclose(actor.probe(), saved["probe"], 1e-3, 1e-4):
            raise InputError(
                f"{path} has the actor of a subclass, and the rebuilt one acts otherwise. Pass "
                "that class, as it was, as --algo. It must build its actor in make_actor."
            )
        return actor.requires_grad_(False)

    def _own_actor(self, algo: Any, spec: EnvSpec, config: PPOConfig, weights: Any) -> Actor:
        name = self.saved["config"].get("algo", "module:Class")
        if not algo:
            raise InputError(
                f"{self.path} has the actor of {name}, and a model never causes an import. "
                f"Pass --algo {name}"
            )
        actor = method_of(algo).actor_for(spec, config)
        shapes = [{k: v.shape for k, v in one.items()} for one in (actor.state_dict(), weights)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"{self.path} has the actor of {name}, and --algo builds another. Pass that class, "
                "as it was."
            )
        return actor

    def source(
        self,
        env: EnvLike | None = None,
        kwargs: dict[str, Any] | None = None,
        body: Path | str | None = None,
    ) -> EnvSource:
        """The model's env, or `env` in its place. `kwargs` are laid over the stored ones."""
        if not env and ":" in self.spec.id:
            raise InputError(
                f"{self.path} was trained in {self.spec.id}, and a model never causes an import. "
                f"Pass --env {self.spec.id}"
            )
        stored = self.saved["config"].get("env_kwargs") or {}
        name = env_name(env or self.spec.id)
        own = name == self.spec.id or {name, self.spec.id} <= set(GOALS)  # characters are alike
        kwargs = (stored if own else {}) | (kwargs or {}) | ({"body": body} if body else {})
        if {name, self.spec.id} <= {*GOALS, ROBOT}:
            kwargs = {"body": stored_body(self.saved)} | kwargs
        if name in GOALS and self.saved.get("ground_links") and not body:
            kwargs = {"ground_links": self.saved["ground_links"]} | kwargs
        if name == ROBOT == self.spec.id:
            kwargs = {"control_rate": 1 / self.spec.dt} | kwargs
        if name == self.spec.id and self.saved.get("reference"):
            kwargs = {"reference": self.saved["reference"]} | kwargs
        source = source_of(env or self.spec.id, kwargs).narrowed(self.spec.state_dim)
        if isinstance(source, TeamSource) != bool(self.roster):
            kind = "several agents" if self.roster else "one agent"
            raise InputError(
                f"{self.path} is for {kind}, and {name} is not. Use it in its own env."
            )
        if isinstance(source, CrowdSource) and "scene" in self.saved:
            source.scene = Scene.from_dict(self.saved["scene"])
        if isinstance(source, TeamSource):
            return source.played_by(self.roster)
        if source.reference or not self.spec.difference_dim:  # else the clips are yet to come
            source.spec.check_same_spaces(self.spec, str(self.path))
        return source


def load_policy(
    path: Path | str, algo: Any = None, *, deterministic: bool = True, seed: int | None = None
) -> Any:
    """The policy of a model file, or of a run folder's model.pth. See `Model.new_policy`."""
    return Model(path, algo).new_policy(deterministic, seed)
