"""What each stage's pod asks of a cluster. None of it changes a result."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from resladder.schema import Count, Model

Quantity = Annotated[str, Field(pattern=r"^\d+(\.\d+)?(m|[kMGT]|[KMGT]i)?$")]


class Toleration(Model):
    key: str | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None


class Pod(Model):
    image: str | None = None
    """Your own image, built on ours, for a net of your own."""
    cpu: Quantity = "500m"
    """Requested, and not limited."""
    memory: Quantity = "4Gi"
    """Requested and limited."""
    disk: Quantity = "1Gi"
    """Ephemeral storage, for a stage's copy of its inputs. Requested, and not limited."""
    gpus: NonNegativeInt = 0
    """Under `all`, only stages that train a net or extract its features take this."""
    shared_memory: Quantity | None = None
    """The size of /dev/shm, through which a pod's GPUs talk. With several, the default is 2Gi."""
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    pull_secrets: tuple[str, ...] = ()
    timeout_seconds: Count | None = None
    """For all of a stage's tries together."""
    retries: NonNegativeInt = 3


class Cluster(Model):
    secret: str = "resladder-s3"
    """The Secret that holds the AWS_* keys. It need not exist if the account has a role."""
    service_account: str | None = None
    """The account that stages run as, if not the engine's usual one."""
    deadline_seconds: Count | None = None
    """For the whole run. A scheduled run's default is its interval, and at least a day."""
    argo_initless: bool = False
    """Argo's controller has `initlessPod` on, which changes the containers that it adds."""
    pods: dict[str, Pod] = {}
    """Settings for `all`, for a kind of stage, or for one stage by name. The narrowest wins."""

    def pod(self, kind: str, stage: str, *, needs_gpu: bool = False) -> Pod:
        """A stage that runs a net at length, or is told to use CUDA, goes where training does."""
        like_train = needs_gpu or kind in ("timing", "select", "features")
        shared = Pod().overlaid(
            self.pods.get("all"), self.pods.get("train") if like_train else None
        )
        if not (like_train or kind in ("train", "learn")):
            shared = shared.replace(gpus=0)
        pod = shared.overlaid(self.pods.get(kind), self.pods.get(stage))
        return pod.replace(shared_memory=pod.shared_memory or ("2Gi" if pod.gpus > 1 else None))
