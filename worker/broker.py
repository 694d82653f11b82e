"""Celery as the carrier of job ids. A message holds nothing else, and there is no result backend."""

import logging
import threading

from celery import Celery, signals

from driftfit.worker.backend import Backend
from driftfit.worker.logs import event
from driftfit.worker.runner import Runner
from driftfit.worker.settings import Settings
from driftfit.worker.sweeper import Sweeper

QUEUE = "driftfit"
_TASK = "driftfit.run"
_IMPATIENT = {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 2}


class Broker:
    def __init__(self, settings: Settings) -> None:
        self.app = Celery("driftfit", broker=settings.broker_url, set_as_current=False)
        self.app.conf.update(
            task_default_queue=QUEUE,
            task_acks_late=True,
            task_reject_on_worker_lost=False,
            task_ignore_result=True,
            task_serializer="json",
            accept_content=["json"],
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_transport_options={"socket_keepalive": True},
        )
        self._connections = self.app.connection_for_write(transport_options=_IMPATIENT).Pool()

    def publish(self, ids: list[str], parts: bool = False) -> None:
        try:
            with self._connections.acquire(block=True) as connection:
                try:
                    for job in ids:
                        # On Redis, 0 is the first priority.
                        self.app.send_task(_TASK, [job], connection=connection, retry=False, priority=9 * parts)
                except Exception:
                    connection.collect()
                    raise
        except Exception as error:
            event(f"the broker took no message, so the sweeper will repeat it: {error}", logging.WARNING)

    def backlog(self) -> int:
        with self.app.connection_for_write(transport_options=_IMPATIENT) as connection:
            return int(self.app.amqp.queues[QUEUE](connection.default_channel).queue_declare().message_count)


def work(backend: Backend) -> None:
    """Runs a Celery worker until it is told to stop. Its threads only attend: the runner's processes compute."""
    settings = backend.settings
    broker = Broker(settings)
    runner = Runner(backend, broker)
    # A worker that is still compiling must not hold messages that a warm one could take.
    runner.pool.tend()
    runner.pool.warm.wait()
    sweeper = Sweeper(backend, broker, runner)
    sweeper.start()

    def run(job: str) -> None:
        runner.run(job)

    def drain(sig: str, **_: object) -> None:
        runner.drain(settings.drain_seconds if sig == "SIGTERM" else 0)
        threading.Thread(target=runner.close, daemon=True).start()

    broker.app.task(name=_TASK)(run)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Any receiver keeps Celery from changing the logs.
    signals.worker_ready.connect(lambda **_: event("worker ready", slots=settings.slots), weak=False)
    signals.worker_shutting_down.connect(drain)
    quiet = dict.fromkeys(("quiet", "without_gossip", "without_mingle", "without_heartbeat"), True)
    try:
        broker.app.Worker(pool_cls="threads", concurrency=settings.slots, redirect_stdouts=False, **quiet).start()
    finally:
        runner.drain(0)
        runner.close()
        sweeper.stop()
