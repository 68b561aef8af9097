"""Steps on Celery workers, with Redis as the broker. It needs the `cluster` extra."""

import os
import socket
import threading
import time
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import dagster as dg

from extraction_pipeline.errors import UsageError
from extraction_pipeline.orchestration.stages import WAREHOUSE_QUEUE
from extraction_pipeline.settings import VARIABLES, Settings

COMMON_QUEUE = "dagster"
# The sorted set in which Redis keeps when each unfinished step was handed out.
LEASES = "unacked_index"
RENEWALS_PER_LEASE = 10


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
    from celery.worker.state import reserved_requests
    from dagster_celery.tasks import create_task

    # Each step builds the definitions anew, from the environment.
    os.environ.update(settings.as_env())
    app = Celery("dagster", broker=settings.broker, backend=settings.broker)
    interval = step_seconds / RENEWALS_PER_LEASE
    app.conf.update(
        # A step leaves the queue only when it is done, so one that a dead worker held comes back.
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        # A worker that loses Redis gives its steps back, so it must not go on with them.
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_prefetch_multiplier=1,
        broker_transport_options={
            "visibility_timeout": step_seconds,
            "unacked_index_key": LEASES,
            "unacked_restore_interval": interval,
            "unacked_restore_throttle": 1,
            # A worker that dies while it looks for lost steps keeps the others from looking.
            "unacked_mutex_expire": step_seconds,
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
    # Not on the worker's own timer, which stops while it finishes its last steps before a shutdown.
    renewal = partial(_renew_leases, app, reserved_requests, interval)
    threading.Thread(target=renewal, daemon=True).start()
    app.worker_main(["worker", *(f"--{name}={value}" for name, value in options.items())])


def _renew_leases(app: Any, steps: Iterable[Any], interval: float) -> None:
    """Celery never does, so Redis would hand out a long step again while it still runs."""
    while True:
        time.sleep(interval)
        # Whatever went wrong, the next renewal is in time. The worker logs a lost connection.
        with suppress(Exception):
            if tags := [step.message.delivery_tag for step in tuple(steps)]:
                with app.connection(transport_options={"socket_timeout": interval}) as redis:
                    redis.channel().client.zadd(LEASES, dict.fromkeys(tags, time.time()), xx=True)


def _require_cluster(settings: Settings) -> None:
    if not settings.broker:
        raise UsageError("Set EXTRACTION_BROKER to a Redis URL, such as redis://queue:6379/0.")
    if find_spec("dagster_celery") is None:
        raise UsageError("EXTRACTION_BROKER needs the cluster extra: pip install '.[cluster]'")
    if not settings.archive_url:
        raise UsageError(
            "Workers share no disk, so set EXTRACTION_ARCHIVE, as to s3://bucket/path."
        )
