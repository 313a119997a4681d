"""A nightly command that learns whatever is new under a prefix."""

from pathlib import Path

from support import pretrained
from support.images import class_files, encoded, example, write

import resladder
from resladder.data.sources.tree import Location
from resladder.store.backends import open_storage


def test_each_file_under_a_prefix_is_fetched_once(bucket, cli, tmp_path, monkeypatch):
    pretrained.train(write(Path("old"), class_files(["ant", "bee"])), tmp_path)
    inbox, read, fetched = open_storage(f"{bucket}/inbox"), Location.read, []

    def counted(location):
        fetched.extend([location.key] if "://" in location.root else [])
        return read(location)

    def night(label=None, numbers=()):
        for number in numbers:
            inbox.write(f"{label}/{number}.png", encoded(example(label, number)))
        run = cli("learn", "first", "--data", inbox.uri, "--series", "nightly", "--json").json
        return run, next(stage["metrics"] for stage in run["stages"] if stage["name"] == "head")

    monkeypatch.setattr(Location, "read", counted)
    monday, learned = night("cat", range(6))
    assert (monday["parent"], learned["images"], learned["added"]) == ("first", 6, ["cat"])
    assert night()[0]["name"] == monday["name"]
    assert cli("gc", "--keep-last", 1).status == 0
    tuesday, learned = night("dog, large", range(4))
    assert (tuesday["parent"], learned["images"], learned["kept"]) == (monday["name"], 4, 50)
    assert len(fetched) == len(set(fetched)) == 10

    inbox.write("cat/0.png", encoded(example("cat", 77)))
    wednesday, learned = night()
    assert learned["images"] == 1
    classes = resladder.load_model(resladder.read_run(wednesday["name"])).classes
    assert classes == ("ant", "bee", "cat", "dog, large")
