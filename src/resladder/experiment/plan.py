"""Expand an experiment into a DAG of stages. Pure: no I/O and no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from resladder import limits
from resladder.decoding import DECODING_VERSION
from resladder.errors import BadInput
from resladder.experiment import choice, rungs
from resladder.experiment.data import Data, DecodingVersion
from resladder.experiment.loop import Loop
from resladder.experiment.search import Search
from resladder.experiment.settings import Experiment
from resladder.experiment.specs import (
    ArmKind,
    DatasetSpec,
    DeferredKind,
    DeferredSpec,
    EvaluateSpec,
    LearnSpec,
    PromoteSpec,
    ReportSpec,
    RungSpec,
    SelectSpec,
    Spec,
    Stage,
    TimingSpec,
    TrainSpec,
    Trial,
    UpscaleSpec,
    WeightsSpec,
)
from resladder.models.families import AnyNet

KINDS = (
    "dataset weights select features head train upscale timing evaluate learn promote report"
).split()
_DECODING_SHARE = 0.25
"""Of a search's budget, at most."""
_FEWEST_SCORED, _SCORED_A_MINUTE = 2_000, 500
"""Scoring more would take the time from the model, for a figure that is already within 2 points."""
_LEARNER_KINDS: dict[str, ArmKind] = {
    "learn++": "ensemble",
    "sequential": "sequential",
    "joint": "scratch",
}


@dataclass
class Plan:
    """Stages in dependency order, with anything that the user should know beforehand."""

    stages: list[Stage] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def add(self, name: str, spec: Spec, inputs: dict[str, str]) -> str:
        """Add a stage and give its name, or give the name of an identical earlier one."""
        for stage in self.stages:
            if stage.inputs == inputs and stage.spec == spec:
                return stage.name
        if any(stage.name == name for stage in self.stages):
            raise BadInput(f"arms: two stages would be named {name!r}. Rename one of their arms")
        if len(self.stages) >= limits.STAGES:
            raise BadInput(f"the plan has over {limits.STAGES:,} stages. Use fewer arms or seeds")
        self.stages.append(Stage(name=name, spec=spec, inputs=inputs))
        return name

    def add_dataset(
        self,
        data: Data,
        sizes: Iterable[int],
        version: DecodingVersion = DECODING_VERSION,
        searches: Sequence[Search] = (),
    ) -> None:
        """If every arm is one of `searches`, the dataset is sized to their budgets."""
        is_timed = searches and not any(search.speed for search in searches)
        minutes = max((search.minutes for search in searches), default=0)
        spec = DatasetSpec(
            data=data,
            sizes=tuple(sorted(set(sizes))),
            decoding_version=version,
            seconds=_DECODING_SHARE * 60 * minutes if is_timed else None,
            shrink=bool(searches) and all(search.shrink for search in searches),
            largest=min((search.largest or 0 for search in searches), default=0) or None,
            most_scored=max(_FEWEST_SCORED, round(_SCORED_A_MINUTE * minutes)) if minutes else None,
        )
        shards = range(data.shards if data.shards > 1 else 0)
        parts = [self.add(f"dataset-shard-{i}", spec.replace(shard=i), {}) for i in shards]
        self.add("dataset", spec, {name: name for name in parts})

    def add_weights(self, nets: Iterable[AnyNet]) -> dict[str, str]:
        """Add a stage for each net's pretrained weights, and give them as a stage's inputs."""
        return {
            weights.role: self.add(weights.role, WeightsSpec(**weights.model_dump()), {})
            for weights in (net.weights for net in nets)
            if weights
        }

    def add_timing(self, trials: Sequence[Trial], loop: Loop) -> str | None:
        """Add a stage that times the trials' steps, if they set a ladder against a baseline."""
        specs = {stage.name: stage.spec for stage in self.stages}
        kinds, timed = set(), []
        for trial in trials:
            for spec in (specs[name] for name in trial.stages):
                if isinstance(spec, TrainSpec):
                    kinds.add(trial.kind)
                    timed += [rung for rung in spec.candidates if rung not in timed]
        if "ladder" not in kinds or len(kinds) == 1:
            return None
        if loop.world_size > 1:  # One device cannot show what the exchange of gradients costs.
            return None
        return self.add("timing", TimingSpec(rungs=tuple(timed), loop=loop), _after([]))

    def add_report(self, title: str, trials: Sequence[Trial], timing: str | None = None) -> None:
        spec = ReportSpec(title=title, trials=tuple(trials), timing=timing)
        self.add("report", spec, spec.inputs)

    def add_promotion(self, spec: PromoteSpec, trial: Trial) -> None:
        inputs = {"model": trial.model, "evaluation": trial.evaluation}
        self.add("promote", spec, inputs | {"dataset": "dataset", "report": "report"})


def make_plan(experiment: Experiment) -> Plan:
    if not experiment.data.source:
        raise BadInput("data.source: no images are given. Pass --data SOURCE")
    ladders = {
        name: rungs.resolve_rungs(experiment, name)
        for name, arm in experiment.arms.items()
        if not arm.search
    }
    plan = Plan()
    sizes: list[int] = []
    for name, arm in experiment.arms.items():
        if arm.search:
            sizes.append(arm.search.size)
            continue
        budget = rungs.budget(arm, ladders[name][-1], experiment.length)
        for rung in ladders[name]:
            sizes += TrainSpec(rung=rung, budget=budget).dataset_sizes
        plan.cautions += rungs.cautions(name, arm, ladders[name])
    searches = [] if ladders else [arm.search for arm in experiment.arms.values() if arm.search]
    plan.add_dataset(experiment.data, sizes, searches=searches)

    trials = []
    for seed in experiment.seeds:
        for name, arm in experiment.arms.items():
            label = name if len(experiment.seeds) == 1 else f"{name}-seed{seed}"
            if arm.search:
                is_alone = len(experiment.arms) == len(experiment.seeds) == 1
                spec = SelectSpec(search=arm.search, loop=experiment.loop, seed=seed)
                stages = _add_search(plan, spec, "" if is_alone else f"-{label}")
            else:
                add = _add_learning if arm.learner else _add_climb
                stages = add(plan, experiment, name, label, ladders[name], seed)
            evaluate = EvaluateSpec(device=experiment.loop.device)
            evaluation = plan.add(f"evaluate-{label}", evaluate, _after(stages))
            kind = _arm_kind(experiment, name)
            trials.append(
                Trial(
                    arm=name,
                    kind=kind,
                    seed=seed,
                    stages=(*stages, evaluation),
                    model=stages[-1],
                    evaluation=evaluation,
                )
            )
    plan.add_report(experiment.name, trials, plan.add_timing(trials, experiment.loop))
    if experiment.promote:
        if len(trials) > 1:
            raise BadInput("promote: a name points at one model, so keep one arm and one seed")
        gate = PromoteSpec(name=experiment.promote, device=experiment.loop.device)
        plan.add_promotion(gate, trials[0])

    for key in experiment.cluster.pods.keys() - {"all", *KINDS, *(s.name for s in plan.stages)}:
        raise BadInput(f"cluster.pods.{key}: this is not `all`, a kind of stage or a stage's name")
    return plan


def downstream(stages: Sequence[Stage], name: str) -> list[str]:
    """The stages that depend on the named one, directly or not, in dependency order."""
    reached = [name]
    for stage in stages:
        if not set(stage.upstream).isdisjoint(reached):
            reached.append(stage.name)
    return reached[1:]


def _arm_kind(experiment: Experiment, name: str) -> ArmKind:
    arm = experiment.arms[name]
    if arm.learner:
        return _LEARNER_KINDS[arm.learner.method]
    if arm.search:
        return "fixed" if arm.search.nets[0].weights else "ladder"
    if len(arm.rungs) != 1 or arm.rungs[0].ramp:
        return "ladder"
    return "fixed" if (arm.net or experiment.net).weights else "scratch"


def _after(stages: Sequence[str]) -> dict[str, str]:
    return {"model": stages[-1], "dataset": "dataset"} if stages else {"dataset": "dataset"}


def _add_search(plan: Plan, spec: SelectSpec, suffix: str) -> list[str]:
    """A frozen net's route, and then a trained net's. `select` says which stages are needed."""
    weights = plan.add_weights(spec.nets)
    stages = [plan.add(f"select{suffix}", spec, _after([]) | weights)]

    def add(kind: DeferredKind, name: str, inputs: dict[str, str]) -> str:
        deferred = DeferredSpec(kind=kind, deferred=name, loop=spec.loop)
        stages.append(
            plan.add(name + suffix, deferred, _after([]) | {"select": stages[0]} | inputs)
        )
        return stages[-1]

    def add_head(net: dict[str, str], more: dict[str, str], *, tuned: bool) -> str:
        names = choice.features_names(spec.search.shards, tuned=tuned)
        shards = {name: add("features", name, net) for name in names}
        return add("head", choice.head_name(tuned=tuned), net | more | shards)

    frozen = add_head(weights, {}, tuned=False)
    # The budget is for one route after the other, so training waits for the frozen model.
    low = add("train", choice.LOW, weights | {"after": frozen})
    upscaled = add("upscale", choice.UPSCALE, {"model": low})
    top = add("train", choice.TOP, weights | {"model": upscaled})
    names = choice.features_names(spec.search.shards, tuned=False)
    rival = {"model": frozen} | {f"{choice.FROZEN}-{name}": name + suffix for name in names}
    add_head({"trained": top}, weights | rival, tuned=True)
    return stages


def _add_climb(
    plan: Plan, experiment: Experiment, name: str, label: str, ladder: list[RungSpec], seed: int
) -> list[str]:
    arm = experiment.arms[name]
    budget = rungs.budget(arm, ladder[-1], experiment.length)
    stages: list[str] = []
    for rung, growth in zip(ladder, [None, *rungs.growths(arm)], strict=True):
        if growth:
            upscale = UpscaleSpec(
                net=rung.net,
                size=rung.size,
                growth=growth,
                frozen=rung.solver.frozen,
                seed=seed,
                device=experiment.loop.device,
            )
            stages.append(plan.add(f"upscale-{label}-{rung.size}", upscale, _after(stages)))
        train = TrainSpec(rung=rung, budget=budget, loop=experiment.loop, seed=seed)
        inputs = _after(stages) | ({} if stages else plan.add_weights(train.nets))
        stages.append(plan.add(f"train-{label}-{rung.size}", train, inputs))
    return stages


def _add_learning(
    plan: Plan, experiment: Experiment, name: str, label: str, ladder: list[RungSpec], seed: int
) -> list[str]:
    arm = experiment.arms[name]
    assert arm.learner
    if experiment.loop.world_size > 1:
        raise BadInput(
            f"arms.{name}: a learner trains in one process, so unset loop.processes and loop.nodes"
        )
    if arm.learner.method == "sequential" and len(ladder) > 1:
        raise BadInput(f"arms.{name}: a sequential net goes on at one size, so give one rung")
    if any(rung.stored_size != rung.size for rung in ladder):
        raise BadInput(
            f"arms.{name}: a learner trains on images of its rungs' sizes, so unset "
            "augmentation.crop_from and ramp only upwards"
        )
    stages: list[str] = []
    for batch in range(1 if arm.learner.method == "joint" else experiment.batches.count):
        spec = LearnSpec(
            learner=arm.learner,
            rungs=tuple(ladder),
            growths=tuple(rungs.growths(arm)),
            batches=experiment.batches,
            batch=batch,
            loop=experiment.loop,
            seed=seed,
        )
        inputs = _after(stages) | plan.add_weights(spec.nets)
        stages.append(plan.add(f"learn-{label}-{batch + 1}", spec, inputs))
    return stages
