"""A task's own lines in its pod's log, which also holds those of Argo's and KFP's launchers."""

import re

_ARGO = re.compile(r'time="?\d{4}-\d\d-\d\dT\S+ level=|Error: exit status \d+$')
_KFP = re.compile(r"[IWEF]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+\.go:\d+\] ")
_OUR_EXIT = re.compile(r"exit status \d+$|signal: \w+$")


def own_lines(log: str) -> str:
    """The launchers' lines are dropped, but for the error of KFP's if that is what failed."""
    kept, is_in_dump = [], False
    for line in log.splitlines():
        if _KFP.match(line):
            is_in_dump = line.endswith("{")  # It prints JSON over many lines.
            if line.startswith("F") and not _OUR_EXIT.search(line):
                kept.append(f"KFP's launcher failed: {_KFP.sub('', line)}")
        elif is_in_dump:
            is_in_dump = line != "}"
        elif not _ARGO.match(line):
            kept.append(line)
    return "".join(f"{line}\n" for line in kept)
