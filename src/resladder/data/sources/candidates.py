"""Every layout proposes readings of a source, and the evidence for them decides which is taken."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

from resladder.data.labels import merge_spellings
from resladder.data.sources.summary import counted, listed
from resladder.data.sources.tree import Example
from resladder.errors import BadInput
from resladder.experiment.data import Layout, Split
from resladder.labels.text import shown

_SAMPLE_SHARE = 0.1
"""A reading with less than this share of another's images has found previews or an excerpt."""


class Evidence(IntEnum):
    DOUBTFUL = 0
    """Taken only if there is nothing else, and then to explain why reading stops."""
    SLIGHT = 1
    """One class folder, the labels of a test split alone, or a table that may be only notes."""
    PACKED = 2
    """A container of labelled images. Beside the same images as files, it is a cache of them."""
    LIKELY = 3
    """Class folders, or a table of any name that labels the files."""
    CONVENTIONAL = 4
    """Files whose names have this one meaning, such as labels.csv or train-images-idx3-ubyte."""


@dataclass
class Contents:
    description: str
    splits: dict[Split, list[Example]] = field(default_factory=lambda: defaultdict(list))
    origins: dict[Split, str] = field(default_factory=dict)
    label_files: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    label_head: str = ""
    groups_from: str | None = None
    separator: str = ""
    """What divides a cell into several labels."""

    def examples(self) -> list[Example]:
        return [example for examples in self.splits.values() for example in examples]

    @property
    def split_count(self) -> int:
        return sum(map(bool, self.splits.values()))


@dataclass
class Candidate:
    layout: Layout
    evidence: Evidence
    setting: str
    """The PATH=VALUE that chooses it."""
    size: int
    """How many images it labels, or an estimate. Zero if that is not known."""
    read: Callable[[], Contents]
    """Raises `BadInput` if the files are broken or the reading is probably wrong."""
    files: Sequence[str] = ()
    """The label files and containers that it rests on."""
    is_packed: bool = False

    @classmethod
    def of(cls, layout: Layout, evidence: Evidence, setting: str, found: Contents) -> "Candidate":
        size = sum(map(len, found.splits.values()))
        return cls(layout, evidence, setting, size, lambda: found, found.label_files)

    @classmethod
    def refused(
        cls,
        layout: Layout,
        evidence: Evidence,
        cause: str,
        files: Sequence[str] = (),
        size: int = 0,
    ) -> "Candidate":
        def read() -> Contents:
            raise BadInput(cause)

        return cls(layout, evidence, f"data.layout={layout}", size, read, files)

    @cached_property
    def outcome(self) -> Contents | BadInput:
        try:
            return self.read()
        except BadInput as error:
            return error


def choose(candidates: Sequence[Candidate]) -> tuple[Candidate, Contents]:
    """The reading with the best evidence. Its equals must agree with it."""
    largest = max((each.size for each in candidates if each.evidence), default=0)
    weighty = [
        each
        for each in candidates
        if not 0 < each.size < _SAMPLE_SHARE * largest or each.evidence is Evidence.CONVENTIONAL
    ]
    best = max(each.evidence for each in weighty)
    tied = [each for each in candidates if each.evidence == best]
    if not any(each.is_packed for each in tied):
        tied = [each for each in weighty if each.evidence == best]
    elif len(tied) > 1:
        raise _several(tied)

    sound = [(each, each.outcome) for each in tied if isinstance(each.outcome, Contents)]
    if len(sound) < len(tied):
        others = [f"To go on without it, set {each.setting}" for each, _ in sound[:1]]
        raise BadInput("\n".join(causes(tied) + others))
    chosen, contents = max(
        sound, key=lambda pair: (pair[1].split_count, pair[0].layout == "folders", pair[0].size)
    )
    if not all(_agree(contents, other) for each, other in sound if each is not chosen):
        raise _several(tied)
    return chosen, contents


def causes(candidates: Iterable[Candidate]) -> list[str]:
    """Why some readings were refused."""
    refusals = (str(each.outcome) for each in candidates if isinstance(each.outcome, BadInput))
    return [*dict.fromkeys(filter(None, refusals))][:6]


def same_grouping(pairs: Iterable[tuple[str, str]]) -> bool:
    """Whether two labellings of some images differ at most in what they call the classes."""
    distinct = set(pairs)
    return 0 < len(distinct) == len({a for a, _ in distinct}) == len({b for _, b in distinct})


def setting(path: str, value: str) -> str:
    """As it would be typed after --set."""
    return f"data.{path}={shlex.quote(value)}"


def _agree(one: Contents, other: Contents) -> bool:
    first, second = _by_file(one), _by_file(other)
    shared = first.keys() & second.keys()
    return same_grouping((first[name][0], second[name][0]) for name in shared) and (
        min(one.split_count, other.split_count) == 1
        or all(first[name][1] == second[name][1] for name in shared)
    )


def _by_file(contents: Contents) -> dict[str, tuple[str, bool]]:
    """Each file's class, and whether it is scored in the end."""
    names, _ = merge_spellings(example.label for example in contents.examples())
    scored = "test" if contents.splits.get("test") else "val"
    return {
        example.name: (names[example.label], split == scored)
        for split, examples in contents.splits.items()
        for example in examples
    }


def _several(candidates: Sequence[Candidate]) -> BadInput:
    def summary(candidate: Candidate) -> str:
        if candidate.is_packed or isinstance(candidate.outcome, BadInput):
            return listed(candidate.files, 2)
        classes = sorted({shown(example.label) for example in candidate.outcome.examples()})
        return f"{counted(candidate.size, 'image')} of {listed(classes)}"

    options = "".join(f"\n  --set {each.setting}  ({summary(each)})" for each in candidates[:20])
    return BadInput(f"data.source can be read in several ways that differ. Choose one:{options}")
