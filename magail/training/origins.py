"""Where each option of a run got its value."""

from collections.abc import Mapping
from dataclasses import dataclass

from magail.algo.learner import StateDict
from magail.base.text import Keyed, option_name
from magail.config.run import Config, Layer, RunConfig, preset_layers
from magail.envs.source import env_name
from magail.training.settings import Request, Settings, unread_options

FLAG = "flag"
CONFIG_FILE = "config file"
RESUMED = "resumed run"
IMPLIED = "implied"  # by the env, the data or another option
DEFAULT = "default"
RESPELLED = ("env", "algo", "env_kwargs")  # a run may write what the user gave in another way


@dataclass(frozen=True)
class Resolved:
    """An option's value in a run, and the name of what set it."""

    value: object
    origin: str

    @property
    def by_user(self) -> bool:
        """Whether a flag or the config file set it."""
        return self.origin in (FLAG, CONFIG_FILE)


def resolved_options(
    config: Config,
    settings: Settings,
    request: Request,
    keywords: Mapping[str, object],
    saved: StateDict | None,
) -> dict[str, Resolved]:
    """Each option that the run's method reads or that the user set, by its name.

    Args:
        config: The trainer's, in which the data may have changed what `settings` had.
        keywords: The flags, or the keywords of `train`, from which `request` was made.
        saved: The checkpoint that the run resumes.
    """
    method = settings.method
    offered = {}
    for layer in _layers(settings, saved):
        for name, value in _converted(layer.values).items():
            offered[name] = Resolved(value, layer.origin)

    flags = {option_name(key) for key, value in keywords.items() if value is not None}
    for name, value in request.values.items():
        origin = FLAG if name in flags else CONFIG_FILE
        offered[name] = Resolved(value, origin)
        if name == "method_options":
            offered |= {option_name(own): Resolved(one, origin) for own, one in value.items()}

    unread = unread_options(method) - request.values.keys()
    resolved = {}
    for name, value in _with_own_options(config.flat()).items():
        if name in unread:
            continue
        offer = offered[name]
        respelled = offer.by_user and (name in RESPELLED or name in method.declared)
        as_offered = respelled or value == offer.value
        resolved[name] = Resolved(value, offer.origin if as_offered else IMPLIED)
    return resolved


def _layers(settings: Settings, saved: StateDict | None) -> list[Layer]:
    """All that lies under the user's own options, in the order in which it applies."""
    method = settings.method
    defaults = Config.of({"env": env_name(RunConfig.env)}).flat()
    defaults |= {name: field.default for name, field in method.declared.items()}
    if saved is not None:
        return [Layer(DEFAULT, defaults), Layer(RESUMED, _with_own_options(saved["config"]))]
    lineage = method.preset_sections.split()
    size = settings.config.run.preset
    preset = preset_layers(settings.source.preset_name, lineage, size, method.defaults)
    return [Layer(DEFAULT, defaults), *preset]


def _converted(values: Keyed) -> Keyed:
    """With each value in its option's type, as a preset may write 2M for a number."""
    typed = Config.of(values).flat()
    return {name: typed.get(name, value) for name, value in values.items()}


def _with_own_options(values: Keyed) -> Keyed:
    """With the options that a user's method declares beside ours, as they are on a command line."""
    values = dict(values)
    own = values.pop("method_options", {})
    return values | own
