"""Write the config that repeats a run: its inputs, its settings, and each guess as it was made."""

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from refeval.core.config import Option, Options, as_list, strongest, without
from refeval.core.errors import explaining_os_errors
from refeval.core.messages import Finding, note
from refeval.core.run import as_json
from refeval.core.version import __version__
from refeval.datasets.catalogue import is_definition
from refeval.formats.finder import NO_COLUMN
from refeval.formats.roles import FIELDS
from refeval.runtime import limits
from refeval.runtime.files import is_free, replacing, require_free, require_writable
from refeval.scoring.inputs import Inputs
from refeval.scoring.join import Joined
from refeval.scoring.settings import TRUTH_SIDE
from refeval.scoring.store import SUMMARY_FILE
from refeval.tasks.protocol import Scores, Task

CONFIG_FILE = "config.yaml"

Config = dict[str, Any]
"""Keys with their values. A `Path` among them is written relative to the config's folder."""

# A secret, where the result goes, how it is shown, and who does the work.
_KEYS_LEFT_OUT = (
    "api_key", "extra_headers", "out", "work_dir", "use_cache", "fresh", "write_config", "format",
    "page_mb", "debug", "workers", "scheduler", "cluster_timeout",
)  # fmt: skip
_KEYS_OF_PATHS = (
    "predictions", "truth", "data_dir", "dataset_dir", "list", "episodes", "local_path",
    "items", "images", "image", "source_image",
)  # fmt: skip
_KEYS_OF_ADDRESSES = ("api_url", "mirrors", "catalogue", "image", "source_image")
_SECRET_NAME = re.compile(r"(?i)api[_-]?key|secret|password|authorization")
_ADDRESS = re.compile(r"(https?://)(?:[^/]*@)?([^?#]*).*", re.DOTALL)
_FIRST_LINE = "# refeval wrote this file, and leaves it alone once you edit it. Checksum: {:08x}\n"
_ROWS_TO_FIND_A_COLUMN = 200


def config_of_run(options: Options, guesses: Mapping[str, Any]) -> Config:
    """Put together the options that were given, the limits that were changed, and the guesses."""
    config = {}
    for key, option in strongest(without(options, _KEYS_LEFT_OUT)).items():
        config[key] = _with_paths(option)
    config |= limits.current().model_dump(exclude_unset=True)

    for key, value in guesses.items():
        if key == "field":
            config[key] = {**value, **config.get(key, {})}
        elif str(config.get(key, "auto")).lower() == "auto":
            config[key] = _with_paths(Option(key, value))
    for key in config.keys() & _KEYS_OF_ADDRESSES:
        config[key] = without_credentials(config[key])
    return config


def guesses_of(task: Task, inputs: Inputs, joined: Joined, scores: Scores) -> Config:
    """Collect what was inferred: the task, the columns, and the task's own settings."""
    guesses: Config = {"task": task.name}
    fields = _fields_to_name(inputs, joined.samples.fields)
    if fields:
        guesses["field"] = fields
    for key, value in {**joined.guesses, **scores.guesses}.items():
        if key in task.settings_type.known_keys():
            guesses[key] = value
    return guesses


def without_disputed(guesses: Config, findings: Sequence[Finding]) -> Config:
    """Leave out the columns that a finding advises against. A named one is not checked again."""
    fields = dict(guesses.get("field", {}))
    for finding in findings:
        for role in finding.options.get("field", {}):
            fields.pop(role, None)
    if "field" not in guesses:
        return guesses
    return guesses | {"field": fields}


def _fields_to_name(inputs: Inputs, fields: Mapping[str, str]) -> dict[str, str]:
    """Choose the roles for which naming the column reads the files in the same way again."""
    named = {}
    for role, path in fields.items():
        tables = inputs.annotations if role.startswith(TRUTH_SIDE) else inputs.predictions
        plain_role = role.removeprefix(TRUTH_SIDE)
        # A named id is joined on without the checks that decided whether to use it.
        is_key_of_join = plain_role == "id" and bool(inputs.annotations)
        if plain_role not in FIELDS or is_key_of_join or tables[0].files:
            continue
        if any(table.head(_ROWS_TO_FIND_A_COLUMN).column(path) is not None for table in tables):
            named[role] = path
    # A role that is named for the predictions would hold for the annotations too.
    if inputs.annotations and not inputs.annotations[0].files:
        for role in named.keys() & {*FIELDS} - {"prediction", "truth"}:
            named.setdefault(TRUTH_SIDE + role, NO_COLUMN)
    return dict(sorted(named.items()))


def _with_paths(option: Option) -> Any:
    """Give an option's value, with a `Path` for each file or folder that it names."""
    if option.key == "dataset" and is_definition(str(option.value)):
        return option.folder / os.path.expanduser(option.value)  # noqa: PTH111 (as settings do)
    if option.key not in (*_KEYS_OF_PATHS, "classes") or isinstance(option.value, Mapping):
        return option.value
    values = []
    for value in as_list(option.value):
        path = option.folder / os.path.expanduser(str(value))  # noqa: PTH111 (as settings do)
        is_there = os.path.isfile if option.key == "classes" else os.path.exists
        values.append(path if is_there(path) else value)
    is_list_of_names = option.key == "classes" and isinstance(option.value, list | tuple)
    if len(values) == 1 and not is_list_of_names:
        return values[0]
    return values


def without_credentials(value: Any) -> Any:
    """Take the password and the query off each address, since either may hold a key."""
    if isinstance(value, Mapping):
        return {key: without_credentials(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_credentials, value))
    if isinstance(value, str):
        return _ADDRESS.sub(r"\1\2", value)
    return value


# Writing.


def require_room_for_config(path: Path) -> None:
    """Raise an error unless a config can be written there, in place of no file but our own."""
    require_writable(path.parent)
    require_free(path, _is_as_we_wrote_it, "--write-config")


def config_left_alone(folder: Path) -> list[Finding]:
    """Note that a run's folder holds a config of the user's, if it does."""
    if is_free(folder / CONFIG_FILE, _is_as_we_wrote_it):
        return []
    message = (
        f"{folder / CONFIG_FILE} is your own, and was left alone. "
        "To have this run's config too, use --write-config FILE."
    )
    return [note("config-kept", message)]


def save_config_beside_run(config: Config, folder: Path) -> None:
    """Write a run's config into its folder, unless the user has one there."""
    if is_free(folder / CONFIG_FILE, _is_as_we_wrote_it):
        write_config(config, folder / CONFIG_FILE)


@contextmanager
def without_stale_config(folder: Path) -> Iterator[None]:
    """Remove our config from a folder if the block saves another run there than it repeats."""
    summary = folder / SUMMARY_FILE
    with explaining_os_errors("write", folder):
        before = summary.read_bytes() if summary.is_file() else None
        yield
        is_other = before is not None and summary.read_bytes() != before
        if is_other and is_free(folder / CONFIG_FILE, _is_as_we_wrote_it):
            (folder / CONFIG_FILE).unlink(missing_ok=True)


def write_config(config: Config, path: Path) -> None:
    """Write a config as YAML, under a checksum by which we know it for ours."""
    import yaml

    from refeval.formats.yaml_files import CONFIG_VERSION

    require_free(path, _is_as_we_wrote_it, "--write-config")  # The run may have just written there.
    document = {"version": CONFIG_VERSION, "written_by": f"refeval {__version__}"}
    document |= _as_written(config, path.parent.resolve())
    text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=100).encode()
    with replacing(path) as file:
        file.write(_FIRST_LINE.format(zlib.crc32(text)).encode() + text)


def _as_written(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        # A link keeps its own name, which may be what names the run or its split.
        whole = value.parent.resolve() / value.name
        return os.path.relpath(whole, folder) if whole.drive == folder.drive else str(whole)
    if isinstance(value, Mapping):
        written = {}
        for key, item in value.items():
            if not _SECRET_NAME.search(str(key)):
                written[str(key)] = _as_written(item, folder)
        # A config's scalars are read as text, and only JSON keeps a server's `[1]` from `["1"]`.
        if isinstance(written.get("extra_body"), Mapping):
            written["extra_body"] = json.dumps(written["extra_body"], ensure_ascii=False)
        return written
    if isinstance(value, list | tuple):
        return [_as_written(item, folder) for item in value]
    return as_json(value)


def _is_as_we_wrote_it(content: bytes) -> bool:
    first_line, _, text = content.partition(b"\n")
    return first_line + b"\n" == _FIRST_LINE.format(zlib.crc32(text)).encode()
