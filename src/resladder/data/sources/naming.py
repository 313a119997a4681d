"""What the name of a file or folder says: its kind, its split, and the set that it is part of."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import Literal

from PIL import Image

from resladder.experiment.data import SPLITS, Data, Split

Assignment = Split | Literal["left out"] | None
"""The split of a name: None if it says nothing, and "left out" if a setting gives it to another."""

SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}
"""The usual names. A folder or file with one of them outranks one that only has such a word."""
_SPLIT_WORDS: dict[str, Split] = {
    **SPLIT_WORDS,
    **dict.fromkeys("trainval trn entrenamiento apprentissage treino 训练集".split(), "train"),
    **dict.fromkeys("dev validate validating validacion validacao 验证集".split(), "val"),
    **dict.fromkeys("eval evaluation holdout tests tst prueba teste 测试集".split(), "test"),
}
_FILLERS = frozenset(
    "set sets data dataset split image images img imgs pics photos file files folder dir list "
    "label labels annotation annotations metadata".split()
)
_WORD = re.compile(r"[tT]10[kK]|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_COMPOUND = re.compile(f"({'|'.join(_SPLIT_WORDS)})({'|'.join(sorted(_FILLERS))})")
_UNTAGGED = re.compile(r"(no|un|not)(labell?|tagg?|annotat)(ed|s)?(images|frames|data)?|tolabel")
_MASKS = re.compile(r"(^|/)(annotations?|masks?|trimaps?|segmentation\w*|labels?|thumb\w*)/", re.I)

_DOCUMENTS = frozenset(
    ".txt .csv .tsv .json .xml .yaml .yml .md .html .pdf .ini .db .log .py .ipynb .sh .xmp .aae "
    ".zip .lnk .url .docx .xlsx .jsonl .ndjson .xls .ods .names".split()
)
_PACKED = frozenset(
    ".parquet .arrow .npz .npy .mat .cls .tar .tgz .gz .xz .bin .mdb .pkl .pt .pth .h5 "
    ".tfrec .tfrecord".split()
)
_WITH_EXTRAS = frozenset((".heic", ".heif", ".hif", ".dcm", ".dicom"))


def suffix(name: str) -> str:
    """In lower case. It is taken of every file many times, and `splitext` is slow."""
    dot = name.rfind(".")
    return name[dot:].lower() if dot > name.rfind("/") + 1 else ""


def stem(name: str) -> str:
    return posixpath.splitext(name)[0]


@cache
def _image_suffixes() -> frozenset[str]:
    return (frozenset(Image.registered_extensions()) | _WITH_EXTRAS) - _DOCUMENTS - _PACKED


def has_image_suffix(name: str) -> bool:
    return suffix(name) in _image_suffixes()


def is_document(name: str) -> bool:
    return suffix(name) in _DOCUMENTS


def is_packed(name: str) -> bool:
    return suffix(name) in _PACKED


def is_untagged(name: str) -> bool:
    """Whether it is what labelling tools call the images that have no label yet."""
    return bool(_UNTAGGED.fullmatch("".join(words(name))))


def is_mask(name: str) -> bool:
    """Whether it lies in a folder of pictures that accompany a set's images."""
    return bool(_MASKS.search(name))


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """Lower-case words, however they are joined: seg_train, TrainImages, testset."""
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        found += match.groups() if (match := _COMPOUND.fullmatch(word)) else [word]
    return tuple(found)


def named_split(name: str) -> Split | None:
    splits = {_SPLIT_WORDS[word] for word in words(name) if word in _SPLIT_WORDS}
    if splits == {"train", "val"}:
        return "train"
    return splits.pop() if len(splits) == 1 else None


def other_words(name: str) -> tuple[str, ...]:
    """What the splits of one set have in common: ("cars",) for cars_train and cars_test_images."""
    return tuple(word for word in words(name) if word not in _SPLIT_WORDS and word not in _FILLERS)


def is_split_name(name: str) -> bool:
    """True of training_set and test1, but not of bullet_train or test_tube."""
    return named_split(name) is not None and all(map(str.isdecimal, other_words(name)))


def stated_splits(data: Data) -> dict[Split, str]:
    stated = zip(SPLITS, (data.train, data.val, data.test), strict=True)
    return {split: pattern for split, pattern in stated if pattern is not None}


def matches(path: str, pattern: str) -> bool:
    """Whether a setting names this path or a folder above it. It may leave wrapping folders out."""
    pattern = pattern.replace("\\", "/").removeprefix("./").strip("/")
    path = path.replace("\\", "/")
    return bool(pattern) and (
        f"/{pattern}/" in f"/{path}/" or fnmatchcase(f"/{path}/", f"*/{pattern}/*")
    )


def common_folder(paths: Iterable[str]) -> str:
    """The folder that holds them all, with a final slash. Its name says nothing of their splits."""
    prefix = posixpath.commonprefix([*paths])
    return prefix[: prefix.rfind("/") + 1]


def split_of(path: str, data: Data, wrapper: str = "") -> Assignment:
    """By the settings, or else by the last part of the path below `wrapper` that names a split."""
    stated = stated_splits(data)
    # The longest first, so that data.test=all/held beats data.train=all.
    for split in sorted(stated, key=lambda split: -len(stated[split])):
        if matches(path, stated[split]):
            return split
    parts = f"{path}/".removeprefix(wrapper).split("/")
    named = next(filter(None, map(named_split, reversed(parts))), None)
    return "left out" if named in stated else named


def parent_name(path: str) -> str:
    return posixpath.basename(posixpath.dirname(path))


def name_prefix(path: str) -> str:
    """A file's name without its final number, which is often its class: cat.12.jpg gives cat."""
    return re.sub(r"[\W_]*\d+\W*$", "", stem(posixpath.basename(path)))
