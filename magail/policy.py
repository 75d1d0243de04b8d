"""Trained policies, as functions from the plain env's observation to its action."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from magail.algo.config import PPOConfig
from magail.algo.learner import StateDict, read_model, stored_blocks
from magail.algo.networks.actor import Actor
from magail.base import storage
from magail.base.errors import InputError
from magail.base.text import Keyed
from magail.config.methods import method_of
from magail.envs.body.file import read_body, revision_of, stored_body
from magail.envs.gym.masks import MASK, legal_actions, stack_masks
from magail.envs.gym.spaces import env_action, flatten
from magail.envs.protocol import EnvSpec
from magail.envs.source import EnvLike, EnvSource, env_name
from magail.envs.tasks.commands import GOALS
from magail.envs.tasks.registry import ROBOT
from magail.envs.teams.roster import Roster
from magail.envs.teams.source import source_of

# As the plain env gives or takes them: arrays, numbers, or dicts of those.
Observation = Any
Action = Any
Mask = Any

TEAM_SEED_STRIDE = 2**40  # between the teams' seeds for sampling


class Policy:
    """A trained policy. Call it with one NumPy observation, or a batch, to get the env's action.

    A policy with a history remembers what it was given, so call `reset` when an episode begins.

    Args:
        deterministic: Whether a call gives the most likely action, and not a sampled one.
        seed: The random seed of sampled actions.
    """

    def __init__(self, actor: Actor, deterministic: bool = True, seed: int | None = None) -> None:
        self.actor = actor
        self.spec = actor.spec
        self.deterministic = deterministic
        self.generator = torch.Generator()
        if seed is None:
            self.generator.seed()
        else:
            self.generator.manual_seed(seed)
        self._memory: torch.Tensor | None = None

    def fresh(self, deterministic: bool, seed: int | None) -> "Policy":
        """A policy of the same network that has seen nothing yet."""
        return Policy(self.actor, deterministic, seed)

    def reset(self, mask: Mask = None) -> None:
        """Forget the episode so far: in every row of a batch, or in those where `mask` is true."""
        if mask is None or self._memory is None:
            self._memory = None
        else:
            self._memory[torch.as_tensor(mask, dtype=torch.bool).reshape(-1)] = 0

    def __call__(
        self, obs: Observation, deterministic: bool | None = None, action_mask: Mask = None
    ) -> Action:
        """The action. `action_mask` is the env's, where that is not part of the observation."""
        rows = flatten(self.spec.obs_parts, obs)
        legal = legal_actions(self.spec, obs, {MASK: action_mask})
        actions = self.act(rows.reshape(-1, rows.shape[-1]), deterministic, legal)
        return env_action(self.spec, actions.reshape(*rows.shape[:-1], self.spec.action_dim))

    def sample(self, obs: Observation, action_mask: Mask = None) -> Action:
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
    """The trained policies of several agents.

    Call it with a dict of observations by agent, to get a dict of their actions.

    Args:
        actor: The actor of each team of the `roster`. The other arguments are those of `Policy`.
    """

    def __init__(
        self,
        actor: torch.nn.ModuleList,
        roster: Roster,
        deterministic: bool = True,
        seed: int | None = None,
    ) -> None:
        self.actor = actor
        self.roster = roster
        self.deterministic = deterministic
        self.spec = roster[0].spec
        self.members = []
        for team, network in enumerate(actor):
            own_seed = None if seed is None else seed + TEAM_SEED_STRIDE * team
            self.members.append(Policy(cast(Actor, network), deterministic, own_seed))
        self._teams: dict[Hashable, int] = {}

    def fresh(self, deterministic: bool, seed: int | None) -> "TeamPolicy":
        """A policy of the same networks, with random numbers of its own."""
        return TeamPolicy(self.actor, self.roster, deterministic, seed)

    def reset(self) -> None:
        """Do nothing, as teams have no history. It exists so that any policy can be reset."""

    def _team_of(self, key: Hashable, obs: Observation) -> int | None:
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
        obs: Mapping[Hashable, Observation],
        deterministic: bool | None = None,
        action_mask: Mapping[Hashable, Mask] | None = None,
    ) -> dict[Hashable, Action]:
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
        actions: dict[Hashable, Action] = {}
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
        self,
        obs: Mapping[Hashable, Observation],
        action_mask: Mapping[Hashable, Mask] | None = None,
    ) -> dict[Hashable, Action]:
        """Actions with the noise that the policies had in training."""
        return self(obs, deterministic=False, action_mask=action_mask)


class Model:
    """A checkpoint: its policy, and what it remembers of its env and its data.

    `algo` is the class that trained it, or `module:Class`. Only one with its own actor needs that.
    """

    def __init__(self, path: Path | str, algo: type | str | None = None) -> None:
        self.path = Path(path)
        self.saved = read_model(self.path)
        with storage.reading(path, "a model"):
            self.spec = EnvSpec.from_dict(self.saved["spec"])
            self.roster = Roster.from_list(self.saved.get("roster", ()))
            learners = list(self.saved.get("teams", [self.saved]))
        self.actors = [self._actor(learner, algo) for learner in learners]
        self.policy: Any = self.new_policy()
        self.is_clone = "critic" not in learners[0]  # and so has never learned from a reward

    def new_policy(self, deterministic: bool = True, seed: int | None = None) -> Any:
        """A `Policy`, or for several agents a `TeamPolicy`."""
        if self.roster:
            return TeamPolicy(torch.nn.ModuleList(self.actors), self.roster, deterministic, seed)
        return Policy(self.actors[0], deterministic, seed)

    def _actor(self, saved: StateDict, algo: type | str | None) -> Actor:
        path = self.path
        with storage.reading(path, "a model"):
            spec = EnvSpec.from_dict(saved["spec"])
            config = PPOConfig.pick(saved["config"])
        own = None
        if saved.get("own_actor"):
            with torch.random.fork_rng(devices=[]):
                own = self._own_actor(algo, spec, config, saved["policy"])
        with storage.reading(path, "a model"), torch.random.fork_rng(devices=[]):
            actor = (own or Actor.of(spec, config)).eval()
            blocks = stored_blocks(saved)
            if blocks:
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

    def _own_actor(
        self, algo: type | str | None, spec: EnvSpec, config: PPOConfig, weights: StateDict
    ) -> Actor:
        name = self.saved["config"].get("algo", "module:Class")
        if not algo:
            raise InputError(
                f"{self.path} has the actor of {name}, and a model never causes an import. "
                f"Pass --algo {name}"
            )
        actor = method_of(algo).actor_for(spec, config)
        if _shapes(actor.state_dict()) != _shapes(weights):
            raise InputError(
                f"{self.path} has the actor of {name}, and --algo builds another. Pass that class, "
                "as it was."
            )
        return actor

    def source(
        self,
        env: EnvLike | None = None,
        kwargs: Keyed | None = None,
        body: Path | str | None = None,
    ) -> EnvSource:
        """The model's env, or `env` in its place. `kwargs` are laid over the stored ones.

        `scenarios.choice.scenario_of_model` also checks that the policy fits it.
        """
        if not env and ":" in self.spec.id:
            raise InputError(
                f"{self.path} was trained in {self.spec.id}, and a model never causes an import. "
                f"Pass --env {self.spec.id}"
            )
        env = env or self.spec.id
        given = dict(kwargs or {})
        if body:
            given["body"] = body
        has_body = given.get("body") or self.saved.get("body")
        if env_name(env) == self.spec.id == ROBOT and not has_body:
            raise InputError(
                f"{self.path} does not hold its robot. Pass that as --body. For a shipped model, "
                "run `magail data g1` and pass data/g1/g1.yaml."
            )
        if isinstance(given.get("body"), str | Path) and self.spec.id in (*GOALS, ROBOT):
            given["body"] = read_body(given["body"], revision_of(self.saved))
        return source_of(env, self._stored_kwargs(env_name(env), own_body=not body) | given)

    def _stored_kwargs(self, name: str, own_body: bool) -> Keyed:
        """What the model has to pass to the env of that name."""
        saved = self.saved
        both = {name, self.spec.id}
        kwargs: Keyed = {}
        if name == self.spec.id and saved.get("reference"):
            kwargs["reference"] = saved["reference"]
        if both == {ROBOT}:
            kwargs["control_rate"] = 1 / self.spec.dt
        if name in GOALS and saved.get("ground_links") and own_body:
            kwargs["ground_links"] = saved["ground_links"]
        if both <= {*GOALS, ROBOT}:
            kwargs["body"] = stored_body(saved)
        if name == self.spec.id or both <= set(GOALS):  # the characters' envs are alike
            kwargs |= saved["config"].get("env_kwargs") or {}
        return kwargs


def _shapes(weights: StateDict) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}


def load_policy(
    path: Path | str,
    algo: type | str | None = None,
    *,
    deterministic: bool = True,
    seed: int | None = None,
) -> Any:
    """Load a trained policy, as a function from the env's observation to its action.

    Args:
        path: A model file, or a run folder, whose model.pth is then read.
        algo: Your method's class, if it builds an actor of its own.
        deterministic: Whether a call gives the most likely action, and not a sampled one.
        seed: The random seed of sampled actions.

    Returns:
        A `Policy`, or for several agents a `TeamPolicy`.
    """
    return Model(path, algo).new_policy(deterministic, seed)
