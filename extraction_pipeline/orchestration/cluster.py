"""Run steps on Celery workers, with Redis as the broker. This needs the `cluster` extra.

`celery_executor` is for the process that drives a run, and `serve_steps` is the command `worker`. A
worker holds a lease on each of its steps in Redis. If the worker dies, the lease runs out and
another takes the step.
"""

import logging
import os
import socket
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qs, urlsplit

import dagster as dg

from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.orchestration.assets.steps import WAREHOUSE_QUEUE
from extraction_pipeline.orchestration.partitions import source_of
from extraction_pipeline.orchestration.supervision import Supervisor
from extraction_pipeline.settings import Settings

COMMON_QUEUE = "dagster"
# The sorted set in which Redis keeps when each unfinished step was handed out.
LEASES = "unacked_index"
RENEWALS_PER_LEASE = 10
MOST_STARTS = 3
KILLED_STEP = (
    f"A step was started {MOST_STARTS} times, and its process died each time. "
    "See the workers' logs: the step may need more memory than they have."
)
COUNT_SECONDS = 7 * 24 * 3600  # how long Redis keeps a step's count of starts


class ClusterExecutor(dg.Executor):
    """Send a partition's steps to the workers, and supervise its run from this process.

    A run with no partition, such as that of a source's table alone, stays in this process. Its
    step starts a visit and waits for it. On a worker, it would hold the place that the visit's
    own steps need there.
    """

    def __init__(self, supervisor: Supervisor, workers: Any, local: dg.Executor) -> None:
        self._supervisor, self._workers, self._local = supervisor, workers, local

    @property
    def retries(self) -> Any:
        """Return the Celery executor's retry mode."""
        return self._workers.retries

    def app_args(self) -> Any:
        """Return Celery's settings, which its loop asks of the run's executor."""
        return self._workers.app_args()

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        """Run the steps on the workers if the run has a source's partition, and else here."""
        run = plan_context.dagster_run
        chosen = self._workers if source_of(run) else self._local
        with self._supervisor.supervising(plan_context.instance, run, plan_context.log.warning):
            yield from chosen.execute(plan_context, execution_plan)


def celery_executor(supervisor: Supervisor) -> dg.ExecutorDefinition:
    """Define the executor for a cluster. Raises UsageError if the settings do not allow one."""
    require_cluster(supervisor.settings)
    import dagster_celery

    # The executor registers its task again for each step that it submits.
    warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")

    def create(context: dg.InitExecutorContext) -> dg.Executor:
        def made_by(definition: Any, **config: object) -> dg.Executor:
            config["retries"] = {"enabled": {}}
            own = dg.InitExecutorContext(context.job, definition, config, context.instance)
            made: dg.Executor = definition.executor_creation_fn(own)
            return made

        # Pass the broker here, not as run config, which would store its password with each run.
        broker = supervisor.settings.broker
        workers = made_by(dagster_celery.celery_executor, broker=broker, backend=broker)
        return ClusterExecutor(supervisor, workers, made_by(dg.in_process_executor))

    requirements = dg.multiple_process_executor_requirements()
    return dg.ExecutorDefinition("celery", requirements=requirements, executor_creation_fn=create)


def serve_steps(
    settings: Settings, *, warehouse: bool, concurrency: int, step_seconds: int
) -> None:
    """Run a Celery worker until it is stopped. With `warehouse`, it also serves that queue."""
    require_cluster(settings)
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
    create_task(app, before_start=_count_start)  # type: ignore[no-untyped-call]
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


def _count_start(task: Any, task_id: str, *_: object) -> None:
    """Fail a step that keeps killing its process, which Celery would hand out for ever."""
    redis = task.backend.client
    key = f"extraction-starts-{task_id}"
    starts, _ = redis.pipeline().incr(key).expire(key, COUNT_SECONDS).execute()
    if starts > MOST_STARTS:
        raise PipelineError(KILLED_STEP)
    if starts > 1:
        logging.getLogger(__name__).warning("A step's process died. This is try %d.", starts)


def _renew_leases(app: Any, steps: Iterable[Any], interval: float) -> None:
    """Keep renewing the leases of this worker's steps.

    Celery never does, so Redis would hand out a long step again while it still runs.
    """
    while True:
        time.sleep(interval)
        # Whatever went wrong, the next renewal is in time. The worker logs a lost connection.
        with suppress(Exception):
            # A lease is the step's entry in LEASES. `xx` updates an entry but never adds one, so a
            # step that has just finished gets no new lease.
            if tags := [step.message.delivery_tag for step in tuple(steps)]:
                with app.connection(transport_options={"socket_timeout": interval}) as redis:
                    redis.channel().client.zadd(LEASES, dict.fromkeys(tags, time.time()), xx=True)


def require_cluster(settings: Settings) -> None:
    """Raise UsageError unless the broker, the `cluster` extra and an archive URL are set up."""
    if not settings.broker:
        raise UsageError("Set EXTRACTION_BROKER to a Redis URL, such as redis://queue:6379/0.")
    address = urlsplit(settings.broker)
    if address.scheme not in ("redis", "rediss"):
        raise UsageError("EXTRACTION_BROKER must be a Redis URL, such as redis://queue:6379/0.")
    if address.scheme == "rediss" and "ssl_cert_reqs" not in parse_qs(address.query):
        raise UsageError(
            "EXTRACTION_BROKER starts with rediss://, so it must say how to check the server's "
            "certificate. Add ?ssl_cert_reqs=required to it."
        )
    if find_spec("dagster_celery") is None:
        raise UsageError("EXTRACTION_BROKER needs the cluster extra: pip install '.[cluster]'")
    if not settings.archive_url:
        raise UsageError(
            "Workers share no disk, so set EXTRACTION_ARCHIVE, as to s3://bucket/path."
        )
