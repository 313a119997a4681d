"""The settings of `resladder learn` on a single net, whose head is fitted again."""

from collections.abc import Sequence

from resladder.errors import BadInput
from resladder.schema import Model, Share

MARGIN = 0.05


class Refit(Model):
    rename: dict[str, str] = {}
    """Each class's new name. Classes that end with the same name are merged."""
    remove: tuple[str, ...] = ()
    margin: Share = MARGIN
    """Warn if top-1 on the old images falls by more than this."""
    is_standing: bool = False
    """The changes are given every night of a series, so a class that they name need not occur."""

    def name_of(self, old: str) -> str | None:
        """None if the class is removed."""
        return None if old in self.remove else self.rename.get(old, old)

    def applied_to(self, names: Sequence[str]) -> tuple[str, ...]:
        """The classes that remain, in their order."""
        classes = tuple(dict.fromkeys(filter(None, map(self.name_of, names))))
        if len(classes) < 2:
            raise BadInput(f"a model needs two classes, and this would leave {list(classes)}")
        return classes

    def check(self, names: Sequence[str]) -> None:
        for flag, named in (("--rename", self.rename), ("--remove", self.remove)):
            if unknown := [name for name in named if not (name in names or self.is_standing)]:
                shown = ", ".join(map(repr, names[:20])) + (", …" if names[20:] else "")
                raise BadInput(f"{flag}: there is no class {unknown[0]!r}. There are: {shown}")
        if both := [name for name in self.remove if name in {*self.rename, *self.rename.values()}]:
            raise BadInput(f"{both[0]!r} is in both --rename and --remove. Do one at a time")
        if blank := [old for old, new in self.rename.items() if not new.strip()]:
            raise BadInput(f"--rename: give {blank[0]!r} a name, or drop it with --remove")
