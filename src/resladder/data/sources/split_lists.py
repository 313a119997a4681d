"""Lists of names that give a published set's official split, as Food-101's and CUB's do."""

from collections import defaultdict

from resladder.data.sources.candidates import Contents
from resladder.data.sources.naming import matches, other_words, stated_splits, stem, words
from resladder.data.sources.source import Source
from resladder.data.sources.summary import counted, listed
from resladder.data.sources.tables.rows import Listing
from resladder.data.sources.tree import Example
from resladder.experiment.data import SPLITS, Split


def apply_split_lists(contents: Contents, source: Source) -> None:
    """Divide an unsplit reading as the source's lists do, and name the lists that are left out."""
    labelled = {example.name for example in contents.examples()}
    lists = []
    for listing in source.listings.values():
        if isinstance(listing, Listing) and not listing.is_labelled and _splits(listing):
            if 2 * sum(entry.name in labelled for entry in listing.entries) >= len(listing.entries):
                lists.append(listing)
            else:
                contents.notices.append(f"{listing.table.name} is left out: it has no labels")
    if not lists or contents.split_count > 1:
        return
    families = _families(lists, source)
    if len(families) == 1:
        _divide(contents, families[0])
    else:
        cause = "there are several" if families else "none lists val or test images"
        contents.notices.append(
            f"the split lists {listed(each.table.name for each in lists)} are not used: {cause}. "
            "Name yours in data.train, data.val and data.test"
        )


def _splits(listing: Listing) -> set[Split]:
    return {split for split in SPLITS if any(entry.split == split for entry in listing.entries)}


def _families(lists: list[Listing], source: Source) -> list[list[Listing]]:
    """The lists that belong together: train1.txt with test1.txt, but not with test2.txt."""
    patterns = stated_splits(source.data).values()
    stated = [each for each in lists if any(matches(each.table.name, p) for p in patterns)]
    families = defaultdict(list)
    for listing in lists:
        families[other_words(stem(listing.table.name))].append(listing)
    if stated:
        kin = families[other_words(stem(stated[0].table.name))]
        return [stated + [listing for listing in kin if listing not in stated]]
    return [
        family
        for family in families.values()
        if any(_splits(listing) - {"train"} for listing in family)
    ]


def _divide(contents: Contents, lists: list[Listing]) -> None:
    split_of: dict[str, Split] = {}
    contents.origins = {}
    # Scored splits are entered last, since trainval.txt also lists the images of val.txt.
    for split in SPLITS:
        options = [listing for listing in lists if split in _splits(listing)]
        if listing := min(options, key=lambda each: len(words(each.table.name)), default=None):
            split_of |= {entry.name: split for entry in listing.entries if entry.split == split}
            contents.origins[split] = listing.table.name
    contents.label_files = [*dict.fromkeys([*contents.label_files, *contents.origins.values()])]

    examples = contents.examples()
    splits: dict[Split, list[Example]] = defaultdict(list)
    unlisted = []
    for example in examples:
        if example.name in split_of or "train" not in contents.origins:
            splits[split_of.get(example.name, "train")].append(example)
        else:
            unlisted.append(example.name)
    contents.splits = splits
    if unlisted:
        contents.notices.append(
            f"left out {counted(len(unlisted), 'image')} in no split list: {listed(unlisted)}"
        )
    if absent := sorted(split_of.keys() - {example.name for example in examples}):
        contents.notices.append(
            f"the split lists name {counted(len(absent), 'image')} with no file or no label: "
            f"{listed(absent)}"
        )
