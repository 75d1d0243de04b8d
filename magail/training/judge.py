"""The evaluations during a run, by which its model is selected."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from magail.algo import distributed
from magail.algo.learner import Learner, Metrics
from magail.buffers.motion.composition import Composition
from magail.config.run import RunConfig
from magail.envs.source import EnvSource
from magail.evaluation.batched import body_summary, play_body
from magail.evaluation.endings import ExpertEndings, mark_arrivals
from magail.evaluation.episodes import Episode, as_demonstrations, play
from magail.evaluation.metrics import FALL_COST, imitation_distance, steering_summary, summary
from magail.evaluation.motion_metrics import pose_errors
from magail.evaluation.trials import play_batched
from magail.experts.load import ExpertSet
from magail.policy import Policy
from magail.training import parallel

SELECTION_SEED = 2**31  # `eval` counts its seeds up from 0, and training's are higher still
TRIAL_ROUNDS, MANY_FALLS = 4, 0.1  # the trials end early once the policy is out, or falls so often
LOGGED = {"return_mean": "return", "length_mean": "length", "speed_mean": "speed"}
LOGGED |= {key: key for key in ("fall_rate", "success_rate", "goal_reward", "link_error")}
LOGGED |= {key: key for key in ("speed_error", "turn_error", "command_score")}
LOGGED |= {key: key for key in ("close_rate", "arrival_rate", "displacement_error")}
LOST = {"fall_rate": 1.0, "return_mean": 0.0}
LINK_ERROR_COST = 25.0  # a metre, in the units of `imitation_distance`


def logged(result: dict[str, Any]) -> Metrics:
    return {f"Eval/{name}": result[key] for key, name in LOGGED.items() if key in result}


@dataclass(frozen=True)
class Judge:
    source: EnvSource
    algo: Learner
    data: ExpertSet | None
    run: RunConfig
    threads: int

    def evaluate(self, promising: Callable[[Metrics], bool] | None) -> Metrics:
        """See `Trainer.evaluate`."""
        run = self.run
        if self.source.plays_batched:
            return distributed.broadcast(self._of_batched(promising))
        seeds = range(SELECTION_SEED, SELECTION_SEED + run.eval_episodes + run.confirm_episodes)
        episodes = self._play(seeds[: run.eval_episodes])
        metrics = distributed.broadcast(self._measure(episodes))
        hopeless = self.source.spec.settable and metrics["Eval/fall_rate"] == 1
        if run.confirm_episodes and not hopeless and promising and promising(metrics):
            episodes += self._play(seeds[run.eval_episodes :])
            metrics = distributed.broadcast(self._measure(episodes))
        # Where most episodes fall, a few show it. While actions are held, better is to come.
        holding = self.algo.action_repeat > 1
        if self.source.spec.settable and metrics["Eval/fall_rate"] < 0.5 and not holding:
            rates: list[float] = []
            while run.trial_episodes and promising and promising(metrics):
                rates.append(self._trial_fall_rate(len(rates)))
                metrics["Eval/trial_fall_rate"] = fmean(rates)
                if len(rates) == TRIAL_ROUNDS or fmean(rates) > MANY_FALLS:
                    break
        return metrics

    def _trial_fall_rate(self, round: int) -> float:
        """On exact physics, over the opening steps, in which most falls come."""
        run, seed = self.run, parallel.rank_seed(SELECTION_SEED + round)
        count = distributed.per_rank(-(-run.trial_episodes // TRIAL_ROUNDS))
        options: Any = {"seed": seed, "threads": self.threads, "device": self.algo.device}
        env = self.source.batched(count, physics="exact", **options)
        fell = play_batched(env, self.algo.policy, run.trial_steps)[1]
        return fmean(distributed.gather(float(fell.float().mean())))

    def _play(self, seeds: range) -> list[Episode]:
        """The ranks share the episodes."""
        own = seeds[distributed.rank() :: distributed.world_size()]
        shares = distributed.gather(
            play(self.source, Policy(self.algo.policy), own, self.threads, self.data)
        )
        return [shares[index % len(shares)][index // len(shares)] for index in range(len(seeds))]

    def _measure(self, episodes: list[Episode]) -> Metrics:
        if not self.source.spec.settable:
            endings = None if self.data is None else ExpertEndings.of(self.data)
            mark_arrivals(episodes, endings, by_reward=self.algo.uses_task_reward)
        result, spec = summary(episodes) | steering_summary(episodes, self.source), self.source.spec
        metrics = logged(result)
        if (data := self.data) is not None:
            played = as_demonstrations(episodes, spec, spec.state_dim, rewards=False)
            metrics["Eval/distance"] = imitation_distance(played, data, self.source)
            if self.source.character and (motion := Composition.of(data)):
                errors = pose_errors([episode.qpos for episode in episodes], motion)
                metrics |= {f"Eval/pose_error/{name}": error for name, error in errors.items()}
        return metrics

    def _of_batched(self, promising: Callable[[Metrics], bool] | None) -> Metrics:
        """Every clip is played. The trials are whole episodes, with pushes, noise and delay."""
        source, run = self.source, self.run
        clips = len(source.reference.names) if source.reference else 1

        def scores(episodes: int, disturbed: bool) -> dict[str, Any]:
            count, actor = -(-episodes // clips) * clips, self.algo.policy
            played = play_body(source, actor, count, SELECTION_SEED, self.threads, disturbed)
            return body_summary(source, played)

        metrics = logged(result := scores(run.eval_episodes, False))
        error = result.get("link_error", 0) * LINK_ERROR_COST + 1 - result.get("goal_reward", 1)
        lost = 1 - result["length_mean"] / source.spec.horizon / 2  # a later fall is a lesser one
        metrics["Eval/distance"] = error + FALL_COST * lost * result["fall_rate"]
        if run.trial_episodes and promising and promising(metrics):
            # One that always falls needs no trials, but must not gain by being spared them.
            tried = LOST if result["fall_rate"] == 1 else scores(run.trial_episodes, True)
            metrics["Eval/trial_fall_rate"] = tried["fall_rate"]
            metrics["Eval/trial_return"] = tried["return_mean"]
        return metrics
