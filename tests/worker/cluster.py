"""The compose file's services, as plain processes with the same commands and settings."""

import re
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.processes import S3, Postgres, Redis, Server, Worker

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]
KEY = "cluster-test-key"


@dataclass
class Cluster:
    api: Server
    workers: list[Worker]
    redis: Redis
    postgres: Postgres
    s3: S3 | None


def compose_settings(service, redis, postgres):
    variables = {"DRIFTFIT_API_KEYS": KEY, "POSTGRES_PASSWORD": postgres.password, "REDIS_PASSWORD": redis.password}
    addresses = {
        "postgres:5432/driftfit": f"127.0.0.1:{postgres.port}/postgres",
        "redis:6379": f"127.0.0.1:{redis.port}",
    }
    settings = {}
    for name, value in COMPOSE[service]["environment"].items():
        value = re.sub(r"\$\{(\w+)[^}]*}", lambda found: variables[found[1]], value)
        settings[name.removeprefix("DRIFTFIT_").lower()] = re.sub(
            "|".join(addresses), lambda found: addresses[found[0]], value
        )
    return settings


@contextmanager
def cluster(folder, bucket=False, **settings):
    """An API and two workers of one slot. With `bucket` they share no folder."""
    with ExitStack() as stack:
        redis, postgres = stack.enter_context(Redis(folder)), stack.enter_context(Postgres(folder))
        s3 = stack.enter_context(S3(folder)) if bucket else None

        def options(service, name):
            apart = {"storage_url": s3.url, "environment": s3.environment, "data_dir": folder / name} if s3 else {}
            return compose_settings(service, redis, postgres) | apart | {"concurrency": 1, "cores": 1} | settings

        api = Server(folder, **options("api", "api"))
        workers = [Worker(folder, name, **options("worker", name)) for name in ("first", "second")]
        for process in (api, *workers):
            stack.callback(process.start().stop)
        for process in (api, *workers):
            process.wait_until_ready()
        yield Cluster(api, workers, redis, postgres, s3)
