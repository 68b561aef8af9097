"""Steps on Celery workers, with Redis as the broker. It needs the `cluster` extra."""

import os
import socket
import warnings
from importlib.util import find_spec

import dagster as dg

from extraction_pipeline.errors import UsageError
from extraction_pipeline.orchestration.stages import WAREHOUSE_QUEUE
from extraction_pipeline.settings import VARIABLES, Settings

COMMON_QUEUE = "dagster"
LOOK_FOR_LOST_STEPS_SECONDS = 5


def celery_executor(settings: Settings) -> dg.ExecutorDefinition:
    _require_cluster(settings)
    import dagster_celery

    # The executor registers its task again for each step that it submits.
    warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")

    # By name, so that a password in the address is not stored with each run.
    address = {"env": VARIABLES["broker"]}
    return dagster_celery.celery_executor.configured({"broker": address, "backend": address})


def serve_steps(
    settings: Settings, *, warehouse: bool, concurrency: int, step_seconds: int
) -> None:
    _require_cluster(settings)
    from celery import Celery
    from dagster_celery.tasks import create_task

    # Each step builds the definitions anew, from the environment.
    os.environ.update(settings.as_env())
    app = Celery("dagster", broker=settings.broker, backend=settings.broker)
    app.conf.update(
        # A step leaves the queue only when it is done, so one that a dead worker held comes back.
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        worker_prefetch_multiplier=1,
        broker_transport_options={
            "visibility_timeout": step_seconds,
            "unacked_restore_interval": LOOK_FOR_LOST_STEPS_SECONDS,
            "unacked_restore_throttle": 1,
        },
    )
    create_task(app)  # type: ignore[no-untyped-call]
    queues = [COMMON_QUEUE, *(WAREHOUSE_QUEUE.values() if warehouse else ())]
    options = {
        "queues": ",".join(queues),
        "concurrency": concurrency,
        "hostname": f"{os.getpid()}@{socket.gethostname()}",
        "loglevel": "warning",
    }
    app.worker_main(["worker", *(f"--{name}={value}" for name, value in options.items())])


def _require_cluster(settings: Settings) -> None:
    if not settings.broker:
        raise UsageError("Set EXTRACTION_BROKER to a Redis URL, such as redis://queue:6379/0.")
    if find_spec("dagster_celery") is None:
        raise UsageError("EXTRACTION_BROKER needs the cluster extra: pip install '.[cluster]'")
    if not settings.archive_url:
        raise UsageError(
            "Workers share no disk, so set EXTRACTION_ARCHIVE, as to s3://bucket/path."
        )
