"""Classes in the names of files, found by a pattern that the user gives."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from resladder.data.sources.candidates import Candidate, Contents, Evidence, setting
from resladder.data.sources.naming import has_image_suffix, is_mask, is_split_name
from resladder.data.sources.source import Source
from resladder.data.sources.split_folders import split_by_folder
from resladder.data.sources.summary import counted, listed

_SUGGESTED = r"^(\D+?)[._ -]*\d"
_SAMPLED = 2_000


def candidates(source: Source) -> Iterator[Candidate]:
    pattern = source.data.label_pattern
    if pattern:
        yield _stated(source, pattern)
    elif source.data.layout == "names":
        cause = f"data.layout=names needs a pattern, such as {setting('label_pattern', _SUGGESTED)}"
        yield Candidate.refused("names", Evidence.DOUBTFUL, cause)
    else:
        yield from _suggested(source)


def _labels(source: Source, pattern: str) -> dict[str, str | None]:
    """A pattern with a slash is matched against the path, and any other against the name."""
    search = re.compile(pattern).search
    images = [name for name in source.images if has_image_suffix(name)] or source.images
    if "/" not in pattern and not source.data.images:
        images = [name for name in images if not is_mask(name)] or images
    found = {name: search(name if "/" in pattern else posixpath.basename(name)) for name in images}
    return {
        name: match and match["label" if "label" in match.re.groupindex else 1]
        for name, match in found.items()
    }


def _stated(source: Source, pattern: str) -> Candidate:
    labels = _labels(source, pattern)
    contents = Contents(f"classes in file names, by {pattern}")
    contents.splits["train"] = [source.example(n, label) for n, label in labels.items() if label]
    unmatched = [name for name, label in labels.items() if not label]
    if not contents.splits["train"]:
        cause = f"data.label_pattern: {pattern} matches no image's name ({listed(unmatched)})"
        return Candidate.refused("names", Evidence.CONVENTIONAL, cause)
    if unmatched:
        contents.notices.append(
            f"left out {counted(len(unmatched), 'image')} that data.label_pattern does not "
            f"match: {listed(unmatched)}"
        )
    source.check_stated_splits()
    split_by_folder(contents, source.data)
    return Candidate.of("names", Evidence.CONVENTIONAL, "data.layout=names", contents)


def _suggested(source: Source) -> Iterator[Candidate]:
    """Names are never read without a pattern: IMG_1 and DSC_2 are cameras, not classes."""
    step = max(1, len(source.images) // _SAMPLED)
    names = map(posixpath.basename, source.images[::step])
    counts = Counter(match[1] for name in names if (match := re.match(_SUGGESTED, name)))
    if 1 < len(counts) <= counts.total() / 2 and not any(map(is_split_name, counts)):
        cause = (
            f"The files' names begin with {listed(sorted(counts), 5)}. If those are the classes, "
            f"set {setting('label_pattern', _SUGGESTED)}"
        )
        yield Candidate.refused("names", Evidence.DOUBTFUL, cause)
