"""The dataset stage: a source's images, decoded once and stored at every size."""

from resladder.data.build import build, decode_part, join_parts, listed
from resladder.experiment.specs import DatasetSpec
from resladder.runtime.context import Context, Outcome


def run(spec: DatasetSpec, context: Context) -> Outcome:
    if spec.shard is not None:
        decode_part(*listed(spec, context.scratch), context.out, context.progress)
        return Outcome({})
    if not context.inputs:
        return Outcome(build(spec, context.out, context.scratch, context.progress))
    shards = [context.locate(role) for role in context.inputs]
    return Outcome(join_parts(spec, shards, context.out))
