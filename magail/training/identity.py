"""What makes two runs the same but for their seed: their options and the content of their files.

`report` groups runs by this, and `sweep` names their folders by it.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from magail.algo.learner import StateDict, read_model
from magail.base import storage
from magail.base.errors import InputError
from magail.base.text import Keyed
from magail.buffers.formats.mapping import read_mapping
from magail.config.run import FIELDS, PATH_OPTIONS, Config, RunConfig
from magail.envs.body.file import MODEL_SUFFIXES, BodyFile, read_body

# Options that say how a run is carried out, and not what it learns.
MACHINE_OPTIONS = ("threads", "device", "deterministic")  # these can change the last digits
INCIDENTAL = {
    *("seed", "out", "resume", "save_seconds", "keep_every"),
    *("quiet", "check", "diagnose", "tracker"),
    *MACHINE_OPTIONS,
}

Hashes = dict[str, str]  # SHA-256 digests, by the option that names the files


@dataclass(frozen=True)
class Identity:
    """A run, apart from its seed and from where its files lie.

    Attributes:
        options: The value of every option that decides the result and names no file.
        contents: A digest for each of `data`, `body`, `init`, `reward`, `mapping` and `env_files`
            that the run has.
    """

    options: Keyed
    contents: Hashes

    @classmethod
    def of(cls, description: StateDict, inputs: Hashes) -> "Identity":
        """Build it from a checkpoint or `Trainer.description`, and the run's `hash_inputs`."""
        config = Config.of(description["config"])
        options = {
            name: value
            for name, value in config.flat().items()
            if name not in INCIDENTAL and name not in PATH_OPTIONS
        }
        options |= options.pop("method_options")
        options["discriminators"] = {
            name: {key: value for key, value in part.items() if key != "clips"}
            for name, part in options["discriminators"].items()
        }
        contents = dict(inputs)
        if description["data"]:
            contents["data"] = _hash_data(description["data"], config.run)
        if description.get("body"):
            contents["body"] = hash_body(description["body"])
        return cls(options, contents)

    def digest(self, without: Collection[str] = ()) -> str:
        """Hash all but the options in `without`.

        An option at its default is left out, so that a release which adds one keeps the digests.
        """
        options = {
            name: value
            for name, value in self.options.items()
            if name not in without and not _is_default(name, value)
        }
        return _hash_json([options, self.contents], sort_keys=True)


def hash_inputs(run: RunConfig) -> Hashes:
    """Hash the content of the files that a run reads and that its checkpoint does not describe."""
    hashes = {}
    if run.init:
        hashes["init"] = _hash_weights(read_model(Path(run.init))["policy"])
    if run.reward:
        hashes["reward"] = _hash_weights(read_model(Path(run.reward))["disc"])
    if run.mapping:
        # The skeleton that a mapping names shows in the content of the data.
        mapping = dataclasses.replace(read_mapping(run.mapping), skeleton=None)
        stated = {key: value for key, value in vars(mapping).items() if value}
        hashes["mapping"] = _hash_json(stated, sort_keys=True)
    models = [path for _, path in sorted(run.env_kwargs.items()) if _is_model_file(path)]
    if models:
        hashes["env_files"] = _hash_json([_hash_model_file(Path(path)) for path in models])
    return hashes


def hash_body(body: StateDict) -> str:
    """Hash a body as a model stores it: its MJCF, its meshes and its config, but not its name."""
    blank = BodyFile(name="", xml="").to_dict()
    stated = [
        (key, value)
        for key, value in sorted(body.items())
        if key not in ("name", "notes", "revision") and value != blank.get(key)
    ]
    return _hash_json(stated)  # unsorted inside, as a later pattern of joints wins


def _hash_data(records: list[dict[str, str]], run: RunConfig) -> str:
    files = [
        (file.get("content", file["sha256"]), file.get("weight", ""), file.get("part", ""))
        for file in records
    ]
    if not run.expert_episodes:  # which takes the first episodes, so that the order counts
        files.sort()
    return _hash_json(files)


def _hash_weights(state: Mapping[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in state.items():
        digest.update(name.encode())
        digest.update(tensor.double().numpy().tobytes())
    return digest.hexdigest()


def _is_model_file(value: object) -> bool:
    """Whether an env's keyword names an MJCF or a URDF, as Gymnasium's `xml_file` does."""
    if not isinstance(value, str | Path):
        return False
    return Path(value).suffix.lower() in MODEL_SUFFIXES and os.path.isfile(value)


def _hash_model_file(path: Path) -> str:
    try:
        return hash_body(read_body(path).to_dict())
    except InputError:  # it is for a simulator other than MuJoCo
        return storage.sha256(path)


def _is_default(name: str, value: object) -> bool:
    return name in FIELDS and value in (FIELDS[name].default, {})


def _hash_json(value: object, sort_keys: bool = False) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=sort_keys).encode()).hexdigest()
