"""Images labelled by tables: one for the whole source, or one for each split."""

import posixpath
from collections.abc import Iterator

from resladder.data.sources.candidates import Candidate, Contents, Evidence, setting
from resladder.data.sources.naming import (
    SPLIT_WORDS,
    matches,
    named_split,
    other_words,
    parent_name,
    stem,
    suffix,
    words,
)
from resladder.data.sources.source import Source
from resladder.data.sources.split_folders import split_by_folder
from resladder.data.sources.tables.columns import UnclearTable
from resladder.data.sources.tables.finding import stated_tables
from resladder.data.sources.tables.heads import group_heads, label_heads
from resladder.data.sources.tables.review import drop_repeats, remarks
from resladder.data.sources.tables.rows import Listing
from resladder.errors import BadInput
from resladder.labels.text import is_set

_ENOUGH_ZEROS = 20
_TABULAR = (".csv", ".tsv", ".jsonl", ".xlsx")
_NO_IMAGES = "{}: expected a column of image paths, relative to it, and one of labels"
_NO_LABELS = "{} names images, but no column was found that labels them. Set data.label_column"


def candidates(source: Source) -> Iterator[Candidate]:
    stated = stated_tables(source.tree, source.data)
    trusted = stated or source.conventional_tables
    listings = [each for each in source.listings.values() if isinstance(each, Listing)]
    yield from _refused(source, trusted, is_stated=bool(stated))

    labelled = [listing for listing in listings if listing.is_labelled]
    if stated:
        chosen = [listing for listing in labelled if listing.table.name in stated]
        if chosen:
            rest = _partners(chosen[0], labelled) if len(chosen) == 1 else []
            yield _candidate(source, chosen + rest, Evidence.CONVENTIONAL)
        return
    leads = [listing for listing in labelled if listing.table.split in (None, "train")]
    # The table that data.train names outranks the rest, and then train.csv does.
    trains = [listing for listing in leads if listing.table.split == "train"]
    leads = (
        [listing for listing in trains if matches(listing.table.name, source.data.train or "")]
        or [listing for listing in trains if listing.table.name in trusted]
        or leads
    )
    for lead in leads:
        listings = [lead, *_partners(lead, labelled)]
        yield _candidate(source, listings, _evidence(source, listings))
    scored = [listing for listing in labelled if listing.table.split in ("val", "test")]
    if scored and not leads:
        yield _candidate(source, scored[:1], Evidence.SLIGHT)


def _evidence(source: Source, listings: list[Listing]) -> Evidence:
    if group_heads([listings[0].label_head]) and not source.data.label_column:
        return Evidence.SLIGHT
    if listings[0].table.name in source.conventional_tables:
        return Evidence.CONVENTIONAL
    entries = listings[0].entries
    if not source.data.task and is_set(entries[0].label):
        folders = {parent_name(entry.name) for entry in entries}
        if sum(not named_split(folder) for folder in folders) > 1:
            return Evidence.SLIGHT  # Beside class folders, columns of flags are likely to be notes.
    # Without a head that says "label", a table of a few of the images is more likely notes on them.
    is_most = 2 * sum(len(listing.entries) for listing in listings) > len(source.images)
    return Evidence.LIKELY if is_most or label_heads([listings[0].label_head]) else Evidence.SLIGHT


def _refused(source: Source, trusted: list[str], *, is_stated: bool) -> Iterator[Candidate]:
    """Tables that cannot be used stop the reading, if they are likely to hold the labels."""
    tables = source.tables
    causes = {name: str(e) for name, e in source.listings.items() if isinstance(e, BadInput)}
    for name in trusted:
        listing = source.listings.get(name)
        if listing is None and (is_stated or name in tables.unreadable):
            causes[name] = tables.unreadable.get(name, _NO_IMAGES.format(name))
        elif is_stated and isinstance(listing, Listing) and not listing.is_labelled:
            causes[name] = _NO_LABELS.format(name)
    sizes = {table.name: len(table.rows) for table in tables.found}
    tests = {table.name for table in tables.found if table.split == "test"}
    for name, cause in (tables.unreadable | causes).items():
        is_unclear = isinstance(source.listings.get(name), UnclearTable)
        if is_unclear and not is_stated and name in tests:
            continue  # A test table with other columns and no labels, as competitions have.
        if name in trusted:
            evidence = Evidence.CONVENTIONAL
        elif is_stated:
            continue
        elif name in sizes and not is_unclear:
            evidence = Evidence.LIKELY
        else:
            is_table = name in sizes or suffix(name) in _TABULAR
            evidence = Evidence.SLIGHT if is_table else Evidence.DOUBTFUL
        yield Candidate.refused("table", evidence, cause, [name], sizes.get(name, 0))
    for name, listing in source.listings.items():
        if (
            isinstance(listing, Listing)
            and not listing.is_labelled
            and name not in causes
            and listing.table.split in (None, "train")
        ):
            yield Candidate.refused("table", Evidence.DOUBTFUL, _NO_LABELS.format(name), [name])
    for name in tables.others:
        if suffix(name) in _TABULAR and source.images and not is_stated:
            yield Candidate.refused("table", Evidence.DOUBTFUL, _NO_IMAGES.format(name), [name])


def _partners(lead: Listing, labelled: list[Listing]) -> list[Listing]:
    """For each scored split that the table lacks, the table that is named most like it."""
    name, classes = lead.table.name, {entry.label for entry in lead.entries}

    def likeness(other: Listing) -> tuple[bool, int, bool]:
        shared = len({*words(name)} & {*words(other.table.name)})
        plain = stem(posixpath.basename(other.table.name)).lower() in SPLIT_WORDS
        return other_words(stem(other.table.name)) == other_words(stem(name)), shared, plain

    partners = []
    for split in [s for s in ("val", "test") if s not in {entry.split for entry in lead.entries}]:
        options = [other for other in labelled if other.table.split == split]
        if best := max(options, key=likeness, default=None):
            fits = len(options) == 1 and {entry.label for entry in best.entries} <= classes
            partners += [best] if likeness(best)[0] or fits else []
    return partners


def _candidate(source: Source, listings: list[Listing], evidence: Evidence) -> Candidate:
    names = [listing.table.name for listing in listings]
    contents = Contents(listings[0].description, label_head=listings[0].label_head)
    scored = {e.name for each in listings for e in each.entries if e.split in ("val", "test")}
    is_trainval = not {"trainval", "val"}.isdisjoint(words(names[0]))
    for listing in listings:
        if _is_blind(listing, listings[0]):
            contents.notices.append(f"{listing.table.name} is left out: it has no labels")
            continue
        contents.label_files.append(listing.table.name)
        contents.notices += listing.notices
        for name, label, split in listing.entries:
            # A table of the whole set, or trainval.txt, also lists images that are held out.
            is_repeat = not split or (is_trainval and split == "train")
            if split != "left out" and not (is_repeat and name in scored):
                contents.splits[split or "train"].append(source.example(name, label))
                contents.origins.setdefault(split or "train", listing.table.name)
    if not any(entry.split for listing in listings for entry in listing.entries):
        source.check_stated_splits()
        split_by_folder(contents, source.data)
    if names[0] not in source.conventional_tables:
        drop_repeats(contents)
    contents.notices += remarks(contents, source.data)
    return Candidate.of("table", evidence, setting("labels", names[0]), contents)


def _is_blind(listing: Listing, lead: Listing) -> bool:
    """Whether a test table has only placeholders for labels, or only some other column."""
    labels = {entry.label for entry in listing.entries}
    if labels == {"0"} and listing is not lead and len(listing.entries) >= _ENOUGH_ZEROS:
        return True  # As in Caffe's test.txt for ImageNet.
    is_foreign = labels.isdisjoint(entry.label for entry in lead.entries)
    return is_foreign and (labels == {"-1"} or listing.label_head != lead.label_head)
