"""What a model and its ancestors learned from, so that no figure includes those images.

A model's artifact has one row of hashes for each such image, and no pixels. Models of formats 1
and 2 have none, so their rows are worked out from the datasets that they were trained on.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resladder.data.database import DESCRIPTION, Description, StoredDataset
from resladder.data.fingerprints import BITS, recognised
from resladder.data.groups import stated_key
from resladder.errors import DamagedArtifact
from resladder.experiment.data import Split
from resladder.runtime.context import Context
from resladder.scratch import scratch_folder
from resladder.store.artifacts import Artifact, Artifacts

LINEAGE = "lineage.npz"
Rows = NDArray[Any]
Bools = NDArray[np.bool_]

_ROW = np.dtype(
    [
        ("identity", "<i8"),
        ("group", "<i8"),
        ("fingerprint", "u1", BITS // 8),
        # From formats 1 and 2, an identity is a digest of pixels that were decoded in this way.
        ("digest_size", "<i4"),
        ("is_version_1", "?"),
        ("is_cropped", "?"),
        ("name", "<i8"),
    ]
)


@dataclass
class _Ancestry:
    recorded: Rows = field(default_factory=lambda: np.zeros(0, _ROW))
    datasets: list[Artifact] = field(default_factory=list)
    """Those of the ancestors that have no record."""
    has_gap: bool = False
    """An ancestor has neither a record nor a dataset."""
    is_gap_covered: bool = False
    """A later model recorded the images that the gap may have held."""

    def rows(self) -> Rows:
        """Reads the datasets. One that turns out to be damaged becomes a gap."""
        rows = [self.recorded]
        for dataset in self.datasets:
            try:
                with scratch_folder() as folder:
                    stored = StoredDataset(partial(dataset.fetch, folder=folder))
                    rows.append(_rows(stored, "train"))
            except DamagedArtifact:
                self.has_gap, self.is_gap_covered = True, False
        return np.concatenate(rows)


def write_lineage(context: Context) -> None:
    """Record that the model learned its datasets' training splits, and all that its parent did."""
    ancestry = _trace(parent) if (parent := context.inputs.get("model")) else _Ancestry()
    rows, is_covered = [ancestry.rows()], ancestry.is_gap_covered
    for role in (role for role in context.inputs if role.endswith("dataset")):
        stored = StoredDataset(context.locate(role))
        recorded: set[Split] = {"train"}
        if ancestry.has_gap and not ancestry.is_gap_covered:
            recorded, is_covered = recorded.union(stored.description.drawn), True
        rows += [_rows(stored, split) for split in recorded & stored.description.counts.keys()]
    distinct = np.unique(np.concatenate(rows).view(f"V{_ROW.itemsize}")).view(_ROW)
    np.savez(context.out / LINEAGE, rows=distinct, gap=np.array([ancestry.has_gap, is_covered]))


def seen_by(model: Artifact, stored: StoredDataset, split: Split) -> Bools:
    """Which images of a split the model or an ancestor learned from, or from a relative of.

    Where that cannot be told, an image counts as seen.
    """
    ancestry, described = _trace(model), stored.description
    rows, splits = ancestry.rows(), [*described.counts]
    if ancestry.has_gap and not ancestry.is_gap_covered and split in described.drawn:
        return np.ones(described.counts[split], bool)
    groups = np.concatenate([stored.groups(each) for each in splits])
    seen, is_present = _same_images(rows, stored, splits)
    seen |= np.isin(groups, rows["group"])
    if len(absent := rows[~is_present]):
        seen |= _copies(absent, stored, splits)
    return np.isin(stored.groups(split), groups[seen])


def learned_by(model: Artifact, stored: StoredDataset, split: Split) -> Bools:
    """Which images of a split are the very ones in the model's lineage, and not just relatives."""
    return _same_images(_trace(model).rows(), stored, [split])[0]


def labelled_for(model: Artifact, dataset: Artifact | None) -> set[int]:
    """The identities of the images that it learned from, and of its own dataset's other splits."""
    known = set(_trace(model).rows()["identity"].tolist())
    if dataset:
        with scratch_folder() as folder:
            stored = StoredDataset(partial(dataset.fetch, folder=folder))
            known.update(
                *(stored.identities(split).tolist() for split in stored.description.counts)
            )
    return known


def doubts(model: Artifact) -> list[str]:
    """Warnings to show beside a figure, if what the model learned from is not fully known."""
    gap = (
        "the model descends from one of an earlier release whose dataset has been deleted, so some "
        "of its training images are not known. The first test images drawn since are left out of "
        "figures. Other images may still be ones that it learned from"
    )
    return [gap] if _trace(model).has_gap else []


def digest_sizes(model: Artifact) -> set[int]:
    """The sizes that a dataset needs for its images to be matched exactly. Empty from format 3."""
    ancestry = _trace(model)
    described = (Description.parse(each.read(DESCRIPTION), each.uri) for each in ancestry.datasets)
    sizes = {max(each.sizes) for each in described if not each.has_groups}
    return sizes | (set(np.unique(ancestry.recorded["digest_size"]).tolist()) - {0})


def _rows(stored: StoredDataset, split: Split) -> Rows:
    described = stored.description
    rows = np.zeros(described.counts[split], _ROW)
    rows["identity"], rows["group"] = stored.identities(split), stored.groups(split)
    rows["fingerprint"], rows["is_cropped"] = stored.fingerprints(split), described.fit == "crop"
    if not described.has_groups:
        rows["digest_size"] = max(described.sizes)
        rows["is_version_1"] = described.decoding_version == 1
        rows["name"] = _name_keys(stored, split)
    return rows


def _name_keys(stored: StoredDataset, split: Split) -> list[int]:
    """Of the files' names without their folders, which hold labels. Zeros for format 1."""
    names = stored.names(split) or [""] * stored.description.counts[split]
    return [stated_key(name.rpartition("/")[2] or None) for name in names]


def _same_images(rows: Rows, stored: StoredDataset, splits: list[Split]) -> tuple[Bools, Bools]:
    """Which images of the splits are among the rows, and which rows are among those images."""
    keys = [np.concatenate([stored.identities(split) for split in splits])]
    for size in set(np.unique(rows["digest_size"]).tolist()) & set(stored.description.sizes):
        keys.append(np.array([key for s in splits for key in stored.digests(s, size)], np.int64))
    is_learned: Bools = np.any(np.isin(keys, rows["identity"]), axis=0)
    return is_learned, np.isin(rows["identity"], keys)


def _copies(rows: Rows, stored: StoredDataset, splits: list[Split]) -> Bools:
    """The images that are the rows' images in another file, or decoded in another way."""
    described = stored.description
    is_refitted = rows["is_cropped"] != (described.fit == "crop")
    has_no_exact_test = (rows["digest_size"] > 0) & (
        ~np.isin(rows["digest_size"], described.sizes)
        | (rows["is_version_1"] != (described.decoding_version == 1))
        | is_refitted
    )
    fingerprints = np.concatenate([stored.fingerprints(split) for split in splits])
    found = np.zeros(len(fingerprints), bool)
    for if_in_doubt in np.unique(has_no_exact_test).tolist():
        own = rows[has_no_exact_test == if_in_doubt]
        found |= recognised(fingerprints, own["fingerprint"], own["group"], if_in_doubt=if_in_doubt)
    if len(names := rows["name"][is_refitted & (rows["name"] != 0)]):
        found |= np.isin([key for split in splits for key in _name_keys(stored, split)], names)
    return found


def _trace(model: Artifact) -> _Ancestry:
    """Follow a model's parents back to the first that has a record."""
    ancestry, artifacts = _Ancestry(), Artifacts(model.storage)
    while LINEAGE not in model.manifest.files:
        inputs = model.manifest.inputs
        if "dataset" in inputs:
            dataset = next(_datasets_of(model), None)
            ancestry.has_gap |= dataset is None
            ancestry.datasets += [dataset] if dataset and dataset not in ancestry.datasets else []
        if "model" not in inputs:
            return ancestry
        try:
            model = artifacts.open(inputs["model"])
        except DamagedArtifact:
            ancestry.has_gap = True
            return ancestry
    with np.load(io.BytesIO(model.read(LINEAGE))) as record:
        ancestry.recorded, (has_gap, is_covered) = record["rows"], record["gap"].tolist()
    ancestry.is_gap_covered = is_covered and not ancestry.has_gap
    ancestry.has_gap |= has_gap
    return ancestry


def _datasets_of(model: Artifact) -> Iterator[Artifact]:
    """The model's own dataset, and then any other that has the training files that it read."""
    artifacts, made = Artifacts(model.storage), model.manifest
    with suppress(DamagedArtifact):
        own = artifacts.open(made.inputs["dataset"])
        own.read(DESCRIPTION)
        yield own
    read = {
        (name, sha256)
        for name, sha256 in made.dataset_files.items()
        if name.startswith("train-") and name.endswith(".lmdb")
    }
    for key in model.storage.folders("artifacts/dataset") if read else ():
        for other in artifacts.with_key("dataset", key):
            if read & {(name, file.sha256) for name, file in other.manifest.files.items()}:
                yield other
