"""What is measured of shared state, worker processes, requests and HTTP, all on Redis."""

from dataclasses import replace

from . import stores
from .drivers import (
    BULLMQ_WAIT,
    CALLS,
    CELERY,
    COMMAND,
    DRAMATIQ,
    INTAKE,
    MAILROOM,
    RATE_LIMITER_FLEXIBLE,
    REDIS_RATE,
    SPRING_CACHE,
)
from .model import Backend, Row, Scenario
from .scenarios import RATE, TIME_EACH, percentiles, ratio_of, send, times, within

LIMITERS = [CALLS, RATE_LIMITER_FLEXIBLE, REDIS_RATE]

LIMITS = [
    send(
        "limit-64",
        "limit checks, 64 callers",
        dict.fromkeys(LIMITERS, 100_000),
        times(2, RATE_LIMITER_FLEXIBLE),
        times(2, REDIS_RATE),
    ),
    Scenario(
        "limit-1",
        "limit-1",
        dict.fromkeys(LIMITERS, 8_000),
        [Row("a limit check, one at a time", TIME_EACH, [within(0.2)])],
    ),
    send("limit-small", "limit checks, 64 callers, a limit of 10", {CALLS: 100_000}),
    replace(
        send("limit-huge", "the same, a limit of 1,000,000,000", {CALLS: 100_000}, ratio_of(0.8)),
        against="limit-small",
    ),
]

CACHE = [
    send("cache-1", "cache hits, 1 caller", {CALLS: 1_000_000, SPRING_CACHE: 15_000}, ratio_of(10)),
    send(
        "cache-64",
        "cache hits, 64 callers",
        {CALLS: 1_000_000, SPRING_CACHE: 100_000},
        ratio_of(10),
    ),
]

WORKERS = [
    Scenario(
        "work-stream",
        "work-stream",
        {COMMAND: 40_000, CELERY: 3_000, DRAMATIQ: 10_000},
        [Row("two Python workers", RATE, [times(5, CELERY), times(2, DRAMATIQ)])],
        fill="send-bulk",
    ),
    Scenario(
        "work-stream-64",
        "work-stream-64",
        {COMMAND: 100_000},
        [Row("two Python workers, `--in-flight 64`", RATE)],
        fill="send-bulk",
        against="work-stream",
    ),
]

REQUESTS = [
    Scenario(
        "request-64",
        "request-64",
        {CALLS: 32_000, BULLMQ_WAIT: 9_600},
        [
            Row("requests, 64 callers", RATE, [ratio_of(2)]),
            *percentiles("a request among 64", ratio_of(1)),
        ],
    ),
    Scenario(
        "request-1",
        "request-1",
        dict.fromkeys([CALLS, BULLMQ_WAIT], 2_000),
        percentiles("a request, one at a time", ratio_of(1)),
    ),
]

HTTP = [
    send("send-64", "64 senders, one at a time", {MAILROOM: 192_000}),
    replace(
        send("http-64", "HTTP in, 64 connections", {INTAKE: 2}, ratio_of(0.5)), against="send-64"
    ),
]

COMMANDS = [
    Scenario(
        f"cli-{step}",
        step,
        {COMMAND: 30},
        [Row(f"one `{step.replace('-', ' ')}` process", TIME_EACH)],
    )
    for step in ("limit", "cache-get", "lock", "request")
]

FEATURES = Backend(
    "redis-features",
    stores.Redis,
    [replace(each, runs=3) for each in [*LIMITS, *CACHE, *WORKERS, *REQUESTS, *HTTP, *COMMANDS]],
)
