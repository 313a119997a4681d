"""Fitting a head to features, with every choice made on images that it was not fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.data.order import balanced_order, class_sample, first_groups
from resladder.heads.features import NO_GUESS, Features, Role, spread, standardised
from resladder.heads.kernels import CURVATURES, Kernel, best_kernel, joint_kernel, judged
from resladder.heads.kinship import find_kin
from resladder.heads.ridge import Ridges
from resladder.models.head import BLOCK, RandomFeatureHead
from resladder.tasks import Task
from resladder.tasks.calibration import Calibration

RANK = 2048
MOST_JUDGED = 8192
"""Rows that get a held-out score. Every row is fitted, however many there are."""
_TUNING_ROWS = 768
_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 32
_MOST_DIRECTIONS, _ROWS_A_DIRECTION = 64, 4


@dataclass(frozen=True)
class FittedHead:
    head: RandomFeatureHead
    task: Task
    """With the thresholds that were chosen for it, if it has any."""
    judged: Features
    """The training rows that have held-out scores."""
    logits_JK: Tensor
    """Each with its group left out."""
    label_logits_JK: Tensor
    """For checking labels: the mean of those, and of those with only the image itself left out.

    The first show a group that is wrong as a whole, and the second one image that its group belies.
    """
    kin_J: Tensor
    kin_logits_JK: Tensor
    """Each with its whole scene, as `find_kin` sees it, left out."""
    familiarities_J: Tensor
    is_fair_J: Tensor
    """The rows whose held-out scores are most like those of new images."""
    loss: float
    score: float
    """Both on the rows that it was tuned on."""
    easy_share: float = 0.0
    """Of the judged rows, those that a cascade's quick head answers."""


@torch.no_grad()
def fit_head(
    train: Features,
    task: Task,
    val: Features | None = None,
    *,
    seed: int = 0,
    names: Mapping[int, str] | None = None,
    partner_depths: int = 0,
) -> FittedHead:
    """A calibrated head. It is tuned on `val`, or else by leaving out each scene in turn.

    `names` gives the images' paths by their identities, as evidence of which are kin. The last
    `partner_depths` depths are a second net's. If either net of a pair was trained, it is that one.
    """
    train = in_balanced_order(train, seed, task)
    unseen_first = (train.index["role"] != Role.UNSEEN).argsort(kind="stable")
    is_kept_N = torch.from_numpy(first_groups(train.index["group"][unseen_first], MOST_JUDGED))
    is_kept_N = is_kept_N[unseen_first.argsort()]
    kept = train[is_kept_N]
    values_JD, labels_J = kept.read(), kept.labels_N
    paths = (
        [names.get(identity, "") for identity in kept.index["identity"].tolist()] if names else None
    )
    strata_J = task.strata(labels_J)
    kin_J = find_kin(standardised(values_JD, kept.widths), strata_J, kept.groups_N, paths)

    sample = kept.having(group=kin_J)[class_sample(strata_J.numpy(), _TUNING_ROWS)]
    is_joint = partner_depths and Role.TRAINED_ON in train.index["role"]
    kernel = joint_kernel(sample, task, partner_depths) if is_joint else best_kernel(sample, task)
    head = _untrained(train, kernel, task, seed)
    ridge = Ridges(train, task, head.expand, RANK, is_kept_N)
    tuning_J = _tuning_rows(kept, kin_J, task)
    val = in_balanced_order(val, seed, task)[:MOST_JUDGED] if val else None
    val_VP = head.expand(val.read()) if val else None

    labels = val.labels_N if val else labels_J[tuning_J]

    def tried(penalty: float) -> tuple[float, Tensor, float, Calibration]:
        if val_VP is not None:
            scores = val_VP @ ridge.weights(penalty)
        else:
            scores = ridge.left_out(penalty, kin_J)[tuning_J]
        calibration = task.calibrate(scores, labels, train.labels_N)
        loss = float(task.losses(calibration(scores), labels).mean())
        return loss, calibration(scores), penalty, calibration

    loss, logits, penalty, calibration = min(map(tried, _PENALTIES), key=lambda found: found[0])
    # How many images a later class came with says nothing of how common it is.
    batches_N = train.column("batch")
    lean_K = task.lean(logits, labels, train.labels_N[batches_N == batches_N.min()])
    logits, calibration = logits + lean_K, replace(calibration, bias_K=calibration.bias_K + lean_K)
    head.weight_PK, head.bias_K = calibration.gain * ridge.weights(penalty), calibration.bias_K
    alone_JK, apart_JK, kin_JK = (
        calibration(ridge.left_out(penalty, groups_J))
        for groups_J in (torch.arange(len(kept)), kept.groups_N, kin_J)
    )
    return FittedHead(
        head=head,
        task=task.tuned(logits, labels),
        judged=kept,
        logits_JK=apart_JK,
        label_logits_JK=(apart_JK + alone_JK) / 2,
        kin_J=kin_J,
        kin_logits_JK=kin_JK,
        familiarities_J=_learn_what_is_usual(head, values_JD, kin_J),
        is_fair_J=tuning_J,
        loss=loss,
        score=task.score(logits, labels),
    )


def in_balanced_order(rows: Features, seed: int, task: Task) -> Features:
    """Batches take turns within a class, so that a small, late one has its share of any sample."""
    identities, groups, batches = (rows.index[name] for name in ("identity", "group", "batch"))
    strata = task.strata(rows.labels_N).numpy()
    return rows[balanced_order(identities, strata, groups, seed, batches)]


@torch.no_grad()
def apply_head(head: torch.nn.Module, rows: Features) -> Tensor:
    """The N×K logits."""
    return torch.cat([head(block.read()) for block in rows.blocks()])


def with_guesses(rows: Features, fitted: FittedHead) -> Features:
    """Training or test rows, with the labels that the head gives them when they are held out."""
    places, task = fitted.judged.places_of(rows.index["identity"]), fitted.task
    labels_J = fitted.judged.labels_N
    is_judged_J = task.can_judge(labels_J, fitted.judged.groups_N)
    guesses_J = torch.where(is_judged_J, task.guesses(fitted.logits_JK, labels_J), NO_GUESS)
    guesses_N = F.pad(guesses_J, (0, 1), value=NO_GUESS)[places]
    if (is_test_N := rows.column("role") == Role.TEST).any():
        test = rows[is_test_N]
        guesses_N[is_test_N] = task.guesses(apply_head(fitted.head, test), test.labels_N)
    return rows.having(guess=guesses_N)


def multiplications(rows: int, width: int) -> float:
    """About how many `fit_head` takes, as a measure of its time."""
    rank, tuning = min(rows, RANK), min(rows, _TUNING_ROWS)
    expanded = width + _blocks(rows) * BLOCK
    return rows * (expanded * (BLOCK + rank) + 3 * rank**2) + 10 * rank**3 + 100 * tuning**3


def _blocks(rows: int) -> int:
    """Few rows need many random units to match the exact kernel. Many rows are limited by RANK."""
    return min(max(RANK * _MOST_BLOCKS // rows, _FEWEST_BLOCKS), _MOST_BLOCKS)


def _untrained(train: Features, kernel: Kernel, task: Task, seed: int) -> RandomFeatureHead:
    head = RandomFeatureHead(sum(train.widths), _blocks(len(train)), 0, task.classes)
    shares = [
        torch.full([width], share / width)
        for share, width in zip(kernel.shares, train.widths, strict=True)
    ]
    values_RD = train[:RANK].read()
    head.offset_D = values_RD.mean(0)
    head.scale_D = torch.cat(shares).sqrt() / spread(values_RD, train.widths)
    head.signs_BW.bernoulli_(0.5, generator=torch.Generator().manual_seed(seed)).mul_(2).sub_(1)
    # Stand-ins come from a linear layer, and a curved head would learn how they were made.
    curvature = min(CURVATURES) if Role.STAND_IN in train.index["role"] else kernel.curvature
    # The random units fill far more directions than a span of some of the rows holds.
    head.curvature.fill_(curvature * min(1, RANK / len(train)))
    return head


def _tuning_rows(rows: Features, kin_J: Tensor, task: Task) -> Tensor:
    """Rows that the net was trained on make the head too sure, so others are used if possible."""
    judged_J, batches_J = judged(task, rows.labels_N, kin_J), rows.column("batch")
    fair_J = judged_J & (rows.column("role") == Role.UNSEEN)
    return fair_J if fair_J.any() and batches_J[fair_J].min() == batches_J.min() else judged_J


def _learn_what_is_usual(head: RandomFeatureHead, values_JD: Tensor, kin_J: Tensor) -> Tensor:
    """Give the head its usual directions, and give each row's familiarity as a new image's.

    The directions come from half of the scenes, and are used on the other half.
    """
    is_even_J, familiarities_J = kin_J.unique(return_inverse=True)[1] % 2 == 0, []
    for half_J in (~is_even_J, is_even_J):
        unit_HD = F.normalize(head.scaled(values_JD[half_J][: RANK // 4]), dim=1)
        count = min(len(unit_HD) // _ROWS_A_DIRECTION, _MOST_DIRECTIONS, unit_HD.shape[1] // 2)
        mixes_HH = torch.linalg.eigh(unit_HD @ unit_HD.T).eigenvectors.flip(1)
        head.usual_DR = torch.linalg.qr(unit_HD.T @ mixes_HH[:, :count]).Q.contiguous()
        familiarities_J.append(head.familiarity(values_JD))
    return torch.where(is_even_J, familiarities_J[0], familiarities_J[1])
