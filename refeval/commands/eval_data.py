"""Each data set of `refeval eval`: what the settings choose of it, and its questions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from refeval.commands.eval_settings import DatasetArguments, EvalSettings, Written
from refeval.core.errors import RefevalError
from refeval.core.messages import quote, size_in_bytes, suggest
from refeval.datasets.catalogue import Catalogue, checked_splits, is_definition
from refeval.datasets.definition import WHOLE, DataSet, Mode, of_table
from refeval.datasets.fetching import fetch_shards
from refeval.datasets.hubs import HubCopy
from refeval.datasets.refcoco import find_shards, shards_by_split
from refeval.datasets.refcoco_rules import splits_asked_of
from refeval.datasets.storage import Storage
from refeval.datasets.tables import fields_of, read_splits
from refeval.endpoint.object_questions import object_questions
from refeval.endpoint.questions import SIDES, Prepared, Sampling
from refeval.endpoint.row_questions import Tables, infer_question, row_questions
from refeval.formats.sources import Reader
from refeval.runtime.progress import announce
from refeval.scoring.data_sets import check_keys, image_folders
from refeval.tasks.protocol import Task
from refeval.tasks.registry import questions, vocabulary

Shards = Mapping[str, Iterable[Path]]
"""The files of each split."""


class Chosen:
    """One data set of a run. Nothing is read or fetched until it is needed."""

    def __init__(
        self,
        catalogue: Catalogue,
        data_set: DataSet,
        settings: EvalSettings,
        arguments: DatasetArguments,
        splits: Sequence[str],
    ) -> None:
        """Our own keys beat `dataset_args`, and both beat the data set's file."""
        self.name = data_set.name
        self.data_set = data_set.replace(field=data_set.field | settings.field)
        self.splits = splits or arguments.subset_list
        self.shuffle = arguments.shuffle if settings.shuffle is None else settings.shuffle
        self.mode_name = _mode_name(data_set, settings, arguments)
        self._mode = _mode(data_set, self.mode_name, settings, arguments)
        self._catalogue = catalogue
        self._settings = settings
        self._local_path = settings.local_path or arguments.local_path
        self._repository = arguments.dataset_id
        self._storage = Storage(catalogue, self.data_set, self._local_path, self._repository)
        if settings.dataset_hub == "local" and self._storage.can_fetch:
            remedy = "Give it as local_path."
            raise RefevalError("--dataset-hub local needs a folder", remedy=remedy)

    @cached_property
    def question(self) -> str:
        """What the model is asked for: as the settings or the file say, or else the truth."""
        if self._mode.task is None:
            return next(iter(questions())) if self._shards else infer_question(self._tables)
        if self._mode.task not in questions():
            cause = f"eval cannot ask a model for the task {self._mode.task}"
            remedy = f"Choose with --task from: {', '.join(questions())}."
            raise RefevalError(cause, where=self.data_set.where("task"), remedy=remedy)
        return self._mode.task

    def prepare(self, task: Task, sampling: Sampling, by: Sequence[str]) -> Prepared:
        """Fetch what is lacking, check the data set, and make its questions."""
        if self._shards:
            prompt = self._mode.prompt or task.default_prompt(self.question, None)
            mode = self._mode.replace(prompt=prompt)
            prepared = object_questions(
                self.name, self._shards, task, self.mode_name, mode, sampling
            )
        else:
            prepared = row_questions(self._tables, task, self.question, self._mode, sampling, by)

        has_queries = any("query" in each.row for each in prepared.questions[:1])
        if task.unit == "expressions" and has_queries and set(prepared.wording.names) <= {*SIDES}:
            remedy = "Put {query} where it belongs."
            raise RefevalError("the prompt never names the expression", remedy=remedy)
        return prepared

    @cached_property
    def _paths(self) -> dict[str, list[Path]]:
        """The files of each split, fetched if need be."""
        paths = {}
        for split in self._storage.chosen_splits(self.splits):
            self._storage.fetch_tables(split)
            paths[split] = self._storage.tables(split)
        return paths

    @cached_property
    def _tables(self) -> Tables:
        parts = read_splits(self._storage, list(self._paths), Reader(vocabulary()))
        fields = fields_of(self.data_set)
        return Tables(self._storage, parts, fields, self.splits, self._settings.images)

    @cached_property
    def _shards(self) -> Shards:
        """The shards, if the data set is in the layout of RefCOCO's hub copy. Else empty."""
        hub_copy = self._catalogue.copy_of(self.name, "hub")
        if hub_copy and self._local_path:
            shards = find_shards(self._local_path) if self._local_path.exists() else []
            if not shards:
                cause = f"it holds no copy of {self.name}"
                remedy = "Give the folder that holds data/val-00000-of-....parquet."
                raise RefevalError(cause, where=self._local_path, remedy=remedy)
            return self._by_split(shards, str(self._local_path))
        if hub_copy:
            return self._hub_shards(hub_copy)

        by_split = {}
        for split, paths in self._paths.items():
            found = list(map(find_shards, paths))
            if not all(found):
                return {}
            by_split[split] = [shard for shards in found for shard in shards]
        return self._by_split(by_split[WHOLE], self.name) if WHOLE in by_split else by_split

    def _by_split(self, shards: Sequence[Path], source: str) -> Shards:
        by_split = shards_by_split(shards)
        splits = checked_splits(self.splits, list(by_split), source) or list(by_split)
        return {split: by_split[split] for split in splits}

    def _hub_shards(self, name: str) -> Shards:
        """List the hub's shards of each split. With a limit, each is fetched when it is reached."""
        if self._repository:
            name = self._catalogue.from_repository(name, self._repository)
        known = self._catalogue.entries[name].splits
        splits = checked_splits(self.splits, known, self.name) or list(known)
        if not self._settings.limit:
            fetch_shards(self._catalogue, name, splits)
        copy = HubCopy(self._catalogue, name)
        return {split: _fetch_one_by_one(copy, split) for split in splits}


def open_catalogue(settings: EvalSettings) -> Catalogue:
    """Load the catalogue with the YAML files among `--datasets`."""
    return Catalogue(settings, [str(written.path) for written in settings.datasets])


def image_folders_of(settings: EvalSettings, catalogue: Catalogue) -> list[Path]:
    """List the folders in which a report finds the pictures of a run with these settings."""
    if settings.images:
        return [settings.images]
    paths = [written.path for written in settings.datasets]
    names = [
        str(written.path) if is_definition(written.text) else written.text
        for written in settings.datasets
    ]
    return image_folders(catalogue, names) or [path.parent for path in paths if path.is_file()]


def name_or_path(written: Written, catalogue: Catalogue) -> str | Path:
    """Give what one of `--datasets` stands for. A name beats a folder that is called the same."""
    if is_definition(written.text):
        return written.path
    return catalogue.find_name(written.text) or written.path


def choose_data(settings: EvalSettings, catalogue: Catalogue) -> list[Chosen]:
    """List the data sets that the settings name, each with what is chosen of it."""
    data_sets: dict[str, DataSet] = {}
    names: dict[str, str] = {}
    sources: dict[str, str | Path] = {}
    for written in settings.datasets:
        source = name_or_path(written, catalogue)
        data_set = _data_set(source, written, catalogue)
        if sources.setdefault(data_set.name, source) != source:
            cause = f"{sources[data_set.name]} and {source} are both called {data_set.name}"
            raise RefevalError(cause, remedy="Give each a YAML file with a name of its own.")
        data_sets[data_set.name] = data_set
        names[written.text] = names[data_set.name] = data_set.name
    if not data_sets:
        raise RefevalError("the data set is not given", remedy=_how_to_name(catalogue))

    arguments = {}
    for written_name, own in settings.dataset_args.items():
        name = names.get(written_name) or catalogue.find_name(written_name) or written_name
        if name not in data_sets:
            cause = f"dataset_args names {name}, and --datasets does not"
            raise RefevalError(cause, remedy="Name the same in both.")
        arguments[name] = own

    chosen = []
    for name, data_set in data_sets.items():
        splits = _splits_for(name, data_sets, settings.split, catalogue)
        own = arguments.get(name, DatasetArguments())
        chosen.append(Chosen(catalogue, data_set, settings, own, splits))
    return chosen


def _data_set(source: str | Path, written: Written, catalogue: Catalogue) -> DataSet:
    if isinstance(source, Path) and not is_definition(written.text):
        if source.exists():
            return of_table(source)
        cause = f"{quote(written.text)} is no file, and no data set of that name is known"
        raise RefevalError(cause, remedy=_how_to_name(catalogue))
    name = catalogue.name_of(str(source))
    if name not in catalogue.data_sets:
        raise RefevalError(f"eval cannot run on {name}", remedy=_how_to_name(catalogue))
    check_keys(catalogue.data_sets[name])
    return catalogue.data_sets[name]


def _how_to_name(catalogue: Catalogue) -> str:
    return f"Give --datasets a table, a YAML file, or any of: {', '.join(catalogue.data_sets)}."


def _splits_for(
    name: str, data_sets: Mapping[str, DataSet], asked: Sequence[str], catalogue: Catalogue
) -> Sequence[str]:
    """Give a data set the asked splits or, unless all the data sets have them all, its own."""
    known = {}
    for other, data_set in data_sets.items():
        hub_copy = catalogue.copy_of(other, "hub")
        splits = catalogue.entries[hub_copy].splits if hub_copy else data_set.splits
        known[other] = {split.lower() for split in splits}
    if all(own.issuperset(map(str.lower, asked)) for own in known.values()):
        return asked
    of_others = set().union(*known.values()) - known[name]
    own = splits_asked_of(name, asked, data_sets)
    if len(data_sets) > 1 and WHOLE not in known[name]:
        own = [split for split in own if split.lower() not in of_others]
    return own or asked


def _mode_name(
    data_set: DataSet, settings: EvalSettings, arguments: DatasetArguments
) -> str | None:
    """Choose among a data set's ways to ask: by its name, by its task, or the file's default."""
    asked = settings.mode or arguments.eval_mode
    modes = {name.lower(): name for name in data_set.modes}
    if asked and asked not in modes:
        remedy = suggest(asked, modes) if modes else "Say what to ask for with --task."
        raise RefevalError(f"{data_set.name} has no mode {quote(asked)}", remedy=remedy)
    if asked:
        return modes[asked]
    if not settings.task:
        return data_set.mode
    for name in [data_set.mode, *data_set.modes]:
        if name and (data_set.modes[name].task or data_set.task) == settings.task:
            return name
    return None


def _mode(
    data_set: DataSet, name: str | None, settings: EvalSettings, arguments: DatasetArguments
) -> Mode:
    """Put together the task and the prompts, each from the strongest source that gives it."""
    own = data_set.modes[name] if name else Mode()
    task = own.task or data_set.task
    if settings.task and task and settings.task != task:
        if name:
            cause = f"the mode {name} asks for the task {task}, and --task says {settings.task}"
            raise RefevalError(cause, remedy="Leave out one of the two.")
        data_set = DataSet()  # Its prompts ask for something else.
    system_prompts = [
        settings.system_prompt,
        arguments.system_prompt,
        own.system_prompt,
        data_set.system_prompt,
    ]
    return own.replace(
        task=settings.task or task,
        prompt=settings.prompt or own.prompt or data_set.prompt,
        system_prompt=next((text for text in system_prompts if text is not None), None),
        outline=own.outline or data_set.outline,
    )


def _fetch_one_by_one(copy: HubCopy, split: str) -> Iterator[Path]:
    for shard in copy.shards(split):
        if not copy.local_file(shard):
            announce(f"Fetching {shard.path} of {copy.name}, {size_in_bytes(shard.bytes)}")
        yield copy.fetch(shard)
