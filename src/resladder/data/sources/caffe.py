"""Caffe's LMDBs, in which each record is a Datum message."""

import posixpath
from collections.abc import Iterator
from functools import cache
from typing import Any

import lmdb
import numpy as np

from resladder.data.sources.candidates import Candidate, Contents, Evidence
from resladder.data.sources.packed import Files, group_sets, packed_candidates
from resladder.data.sources.source import Source
from resladder.data.sources.tree import Example, Location, Tree
from resladder.errors import BadInput


def candidates(source: Source) -> Iterator[Candidate]:
    def read(files: Files) -> Contents:
        contents = Contents("Caffe's LMDBs")
        for split, names in files.items():
            for name in names:
                contents.splits[split] += _examples(source.tree, name)
        return contents

    names = (name for name in source.tree.files if f"/{name}".endswith("/data.mdb"))
    sets = group_sets({name: posixpath.dirname(name) for name in names}, source.data)
    return packed_candidates("caffe", Evidence.CONVENTIONAL, sets, source.data, lambda _: 0, read)


@cache
def _datum_class() -> Any:
    """The Datum message of caffe.proto, described here so that nothing has to be compiled."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto", package="caffe")
    message = file.message_type.add(name="Datum")
    for number, name, kind, label in (
        (1, "channels", field.TYPE_INT32, field.LABEL_OPTIONAL),
        (2, "height", field.TYPE_INT32, field.LABEL_OPTIONAL),
        (3, "width", field.TYPE_INT32, field.LABEL_OPTIONAL),
        (4, "data", field.TYPE_BYTES, field.LABEL_OPTIONAL),
        (5, "label", field.TYPE_INT32, field.LABEL_OPTIONAL),
        (6, "float_data", field.TYPE_FLOAT, field.LABEL_REPEATED),
        (7, "encoded", field.TYPE_BOOL, field.LABEL_OPTIONAL),
    ):
        message.field.add(name=name, number=number, type=kind, label=label)
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("caffe.Datum"))


def _examples(tree: Tree, name: str) -> list[Example]:
    from google.protobuf.message import DecodeError

    examples = []
    path, spool = tree.local_path(tree.files[name]), tree.new_file()
    try:
        with (
            lmdb.open(str(path), subdir=False, readonly=True, lock=False) as env,
            env.begin() as transaction,
            spool.open("wb") as file,
        ):
            for key, record in transaction.cursor():
                datum = _datum_class().FromString(bytes(record))
                content, shape = datum.data, None
                if not content:
                    raise ValueError("it holds floats" if datum.float_data else "a record is empty")
                if not datum.encoded:
                    shape = datum.height, datum.width, datum.channels
                    planes_BGR = np.frombuffer(content, np.uint8).reshape(shape[2], *shape[:2])
                    content = planes_BGR[::-1].transpose(1, 2, 0).tobytes()
                location = Location(str(spool), "", (file.tell(), len(content)), shape)
                file.write(content)
                examples.append(Example(f"{name}[{bytes(key)!r}]", str(datum.label), location))
    except (lmdb.Error, DecodeError, ValueError) as error:
        raise BadInput(f"{name} is not a Caffe LMDB of 8-bit images: {error}") from error
    return examples
