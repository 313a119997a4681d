"""What is in a source, and what is wrong with it, found in seconds by sampling where need be."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike

import numpy as np

from resladder.data.groups import (
    GroupCounts,
    Images,
    content_key,
    count_groups,
    find_groups,
    stated_key,
)
from resladder.data.likeness import SKETCH_BYTES
from resladder.data.notes import RELATED
from resladder.data.sampling import Seen, compare_bytes, decode_sample
from resladder.data.selection import usable
from resladder.data.sources.reading import read_source
from resladder.data.sources.summary import Reading, counted, listed
from resladder.data.sources.tree import SKIPPED, Example, Found
from resladder.data.splits import make_splits
from resladder.decoding import Decoding
from resladder.experiment.data import SPLITS, Data, Split
from resladder.experiment.loading import resolve_source
from resladder.labels.text import names_in, shown
from resladder.schema import Model
from resladder.scratch import scratch_folder

_IMBALANCED = 3
"""A largest class of this many times the smallest is worth a warning."""


class Image(Model):
    name: str
    label: str
    split: Split


class Sizes(Model):
    """Each is a width and a height. They are ordered by area."""

    smallest: tuple[int, int]
    median: tuple[int, int]
    largest: tuple[int, int]


class Inspection(Reading):
    class_counts: dict[str, dict[Split, int]]
    imbalance: float
    """The training images of the largest class, over those of the smallest."""
    decoded: int
    """How many images were decoded, for their sizes, damage and pixels."""
    compared: int
    """How many images were checked for a copy with the same bytes."""
    sizes: Sizes | None
    groups: GroupCounts
    """Near copies are looked for only among the images that were decoded."""
    duplicates: list[list[Image]]
    """Groups of images with the same bytes, or with the same pixels among those decoded."""
    conflicts: list[list[Image]]
    """The groups of duplicates whose labels differ."""
    damaged: list[tuple[str, str]]
    unused: list[str]
    warnings: list[str]

    def lines(self) -> list[str]:
        total = sum(self.counts.values())

        def among(count: int, verb: str) -> str:
            return f"all {total:,} {verb}" if count >= total else f"a sample of {count:,} {verb}"

        lines = super().lines()
        if self.sizes:
            sizes = ", ".join(f"{name} {width}×{height}" for name, (width, height) in self.sizes)
            lines.append(f"image sizes: {sizes} ({among(self.decoded, 'decoded')})")
        trained = {name: counts["train"] for name, counts in self.class_counts.items()}
        most, fewest = (pick(trained, key=trained.__getitem__) for pick in (max, min))
        lines.append(
            f"imbalance: {self.imbalance:.1f}× ({most} has {trained[most]:,} training images, "
            f"and {fewest} {trained[fewest]:,})"
            if most != fewest
            else f"imbalance: none (each class has {counted(trained[most], 'training image')})"
        )
        lines.append(
            f"duplicates: {counted(len(self.duplicates), 'group')}, {len(self.conflicts):,} with "
            f"conflicting labels ({among(self.compared, 'compared by bytes')}, and "
            f"{among(self.decoded, 'by pixels')})"
        )
        lines.append(f"groups: {self.groups.line}")
        if self.decoded < total:
            lines[-1] += (
                ". A run decodes every image, so its groups and splits will differ a little"
            )
        return lines + [f"warning: {warning}" for warning in self.warnings]


def inspect_source(source: Data | str | PathLike[str]) -> Inspection:
    """Read a source as a run would, and check its images. Nothing is written or trained."""
    data = source if isinstance(source, Data) else Data(source=str(source))
    data = data.replace(source=resolve_source(data.source))
    with scratch_folder() as scratch:
        found = usable(read_source(data, scratch, sampling=True), data)
        members = [(split, example) for split in SPLITS for example in found[split]]
        places = {at: e.location for at, (_, e) in enumerate(members) if e.location}
        places = {at: location for at, location in places.items() if location != SKIPPED}
        byte_keys, compared = compare_bytes(places)
        decoded = decode_sample(places, Decoding(fit=data.fit))

    causes = {at: result for at, result in decoded.items() if isinstance(result, str)}
    missing = [at for at, (_, example) in enumerate(members) if example.location is None]
    causes |= dict.fromkeys(missing, "it is listed, but there is no such file")
    seen = {at: result for at, result in decoded.items() if isinstance(result, Seen)}
    byte_keys |= {at: image.identity for at, image in seen.items()}
    images = _images(members, found, byte_keys, seen)
    groups, origins, notices = find_groups(images, data, found.reading)
    reading = found.reading.replace(notices=(*found.reading.notices, *notices))
    rows, _, reading = make_splits(images, groups, data, reading)
    used = {
        at: Image(name=members[at][1].name, label=shown(members[at][1].label), split=split)
        for split in SPLITS
        for at in rows[split].tolist()
    }

    # Copies of a decoded image join it, whether or not they were decoded themselves.
    pixel_keys = {image.identity: (image.size, image.digest) for image in seen.values()}
    copies = defaultdict(list)
    for at in sorted((byte_keys.keys() & used.keys()) - causes.keys()):
        copies[pixel_keys.get(byte_keys[at], byte_keys[at])].append(used[at])
    duplicates = [group for group in copies.values() if len(group) > 1]

    counts = Counter(
        (name, used[at].split) for at in used for name in names_in(members[at][1].label)
    )
    trained = [counts[name, "train"] for name in reading.classes]
    inspection = Inspection(
        **dict(reading),
        class_counts={c: {s: counts[c, s] for s in reading.counts} for c in reading.classes},
        imbalance=max(trained) / max(1, min(trained)),
        decoded=len(decoded.keys() | causes.keys()),
        compared=compared + len(missing),
        sizes=_sizes([image.size for image in seen.values()]),
        groups=count_groups(groups[[*used]], origins),
        duplicates=duplicates,
        conflicts=[group for group in duplicates if len({image.label for image in group}) > 1],
        damaged=[(members[at][1].name, cause) for at, cause in sorted(causes.items())],
        unused=found.unused,
        warnings=[],
    )
    paged = [members[at][1].name for at, image in sorted(seen.items()) if image.has_more]
    scored = np.concatenate([rows["val"], rows["test"]])
    related = [used[at].name for at in scored[np.isin(groups[scored], groups[rows["train"]])]]
    return inspection.replace(warnings=[*_warnings(inspection, paged, related)])


def _images(
    members: Sequence[tuple[Split, Example]],
    found: Found,
    identities: Mapping[int, int],
    seen: Mapping[int, Seen],
) -> Images:
    """An unread image gets a made-up identity, and a blank sketch, which matches nothing."""
    sketches = np.zeros((len(members), SKETCH_BYTES), np.uint8)
    for at, image in seen.items():
        sketches[at] = image.sketch
    return Images(
        splits=np.array([split for split, _ in members]),
        names=[example.name for _, example in members],
        labels=np.array([found.numbers[example.label] for _, example in members]),
        label_sets=found.label_sets,
        classes=len(found.reading.classes),
        identities=np.array(
            [identities.get(at) or content_key(b"%d" % at) for at in range(len(members))]
        ),
        stated=np.array([stated_key(example.group) for _, example in members]),
        sketches=sketches,
    )


def _sizes(sizes: Sequence[tuple[int, int]]) -> Sizes | None:
    if not (by_area := sorted(sizes, key=lambda size: (size[0] * size[1], size))):
        return None
    return Sizes(smallest=by_area[0], median=by_area[len(by_area) // 2], largest=by_area[-1])


def _warnings(found: Inspection, paged: list[str], related: list[str]) -> Iterator[str]:
    def joined(groups: list[list[Image]]) -> list[str]:
        return [" = ".join(f"{i.name} ({i.label})" for i in group[:3]) for group in groups]

    crossing = [group for group in found.duplicates if len({image.split for image in group}) > 1]
    untested = [name for name, counts in found.class_counts.items() if counts.get("test") == 0]
    for heading, names in {
        "group(s) of duplicates with conflicting labels": joined(found.conflicts),
        "group(s) of duplicates across splits": joined(crossing),
        RELATED: related,
        "damaged image(s)": [f"{name} ({cause})" for name, cause in found.damaged],
        "image(s) with extra pages, frames or channels, which are not used": paged,
        "class(es) with no test image": untested,
        "file(s) not used": found.unused,
    }.items():
        if names:
            yield f"{len(names):,} {heading}: {listed(names)}"
    if found.imbalance >= _IMBALANCED and found.task == "single-label":
        yield "the classes are imbalanced, so top-1 accuracy says little about the small ones"
