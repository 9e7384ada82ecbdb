"""What is measured on each back end: its scenarios, with their counts and their targets."""

from . import stores
from .drivers import (
    AMQPLIB,
    ASYNQ,
    AWS_SDK,
    BULLMQ,
    GOQITE,
    GRAPHILE_WORKER,
    MAILROOM,
    PG_BOSS,
    PLAINJOB,
    RAW_AMQP,
    RAW_KAFKA,
    RAW_MYSQL,
    RAW_POSTGRES,
    RAW_PUBSUB,
    RAW_REDIS,
    RAW_SQLITE,
    RAW_SQS,
    RIVER,
    SPRING_AMQP,
    SPRING_KAFKA,
    WATERMILL,
    WATERMILL_AMQP,
    WATERMILL_FORWARDER,
    WATERMILL_KAFKA,
    WATERMILL_REDIS,
    WATERMILL_SQL,
)
from .features import FEATURES
from .model import Backend, Row, Scenario
from .scenarios import (
    CPU_LOAD,
    P50,
    P99,
    PACED,
    PEAK_RSS,
    RATE,
    Counts,
    drain,
    drain_variant,
    inbox,
    latency,
    on_broker,
    on_cloud,
    on_server,
    ratio_of,
    ratio_or_limit,
    send,
    share_of_raw,
    times,
    under,
    variants,
    watched,
)

BACKLOG = 200_000

# These measure the runtime more than the store, so one back end is enough.
RUNTIME = [
    Scenario(
        "idle", "idle", {MAILROOM: 100}, [Row("idle with 100 listeners", CPU_LOAD, [under(1)])]
    ),
    Scenario(
        "drain-100k",
        "drain",
        {MAILROOM: 100_000},
        [Row("drain 100,000", RATE), Row("drain 100,000, peak RSS", PEAK_RSS)],
        fill="send-bulk",
    ),
    Scenario(
        "drain-1m",
        "drain",
        {MAILROOM: 1_000_000},
        [
            Row("drain 1,000,000", RATE, [ratio_of(1)]),
            Row("drain 1,000,000, peak RSS", PEAK_RSS, [under(64)]),
        ],
        fill="send-bulk",
        against="drain-100k",
    ),
    drain_variant("concurrent", "concurrency 16", BACKLOG),
]

SQLITE = Backend(
    "sqlite",
    stores.Sqlite,
    [
        drain(
            {
                MAILROOM: BACKLOG,
                RAW_SQLITE: BACKLOG,
                RIVER: 60_000,
                GOQITE: 20_000,
                PLAINJOB: 5_000,
            },
            [ratio_of(2), share_of_raw(0.5)],
        ),
        send(
            "send-bulk",
            "bulk send",
            {
                MAILROOM: BACKLOG,
                RAW_SQLITE: BACKLOG,
                RIVER: 100_000,
                GOQITE: 20_000,
                PLAINJOB: BACKLOG,
            },
            ratio_of(2),
        ),
        send(
            "send-32",
            "32 senders, one at a time",
            {MAILROOM: 32_000, RAW_SQLITE: 32_000, RIVER: 3_200, GOQITE: 3_200, PLAINJOB: 6_400},
            ratio_of(2),
        ),
        send(
            "send-1",
            "1 sender, one at a time",
            dict.fromkeys([MAILROOM, RAW_SQLITE, RIVER, GOQITE, PLAINJOB], 3_000),
        ),
        latency([MAILROOM, RIVER, GOQITE, PLAINJOB]),
        *RUNTIME,
        *watched(3_000_000),
        *variants(BACKLOG),
        *inbox(BACKLOG, 50_000, 3_000),
        Scenario(
            "drain-singles",
            "drain",
            {MAILROOM: 10_000},
            [Row("drain, sent one at a time", RATE)],
            fill="send-1",
            against="drain",
        ),
    ],
)

MEMORY = Backend(
    "memory",
    stores.Store,
    [send("flow", "bulk send to handled", {MAILROOM: BACKLOG, WATERMILL: BACKLOG}, ratio_of(5))],
)

REDIS = Backend(
    "redis",
    stores.Redis,
    [
        *on_server(
            {
                MAILROOM: Counts(300_000, 300_000, 96_000, 10_000),
                RAW_REDIS: Counts(250_000, 300_000, 192_000, 15_000),
                BULLMQ: Counts(45_000, 60_000, 19_200, 10_000),
                ASYNQ: Counts(25_000, 50_000, 48_000, 8_000),
                WATERMILL_REDIS: Counts(30_000, 100_000, 80_000, 15_000),
            },
            times(8, BULLMQ),
        ),
        *watched(1_000_000),
        Scenario(
            "send-spooled",
            "send-bulk",
            {MAILROOM: 100_000},
            [Row("bulk send through the spool", RATE)],
            variant="spooled",
            against="send-bulk",
            runs=1,
        ),
    ],
)

POSTGRES = Backend(
    "postgres",
    stores.Postgres,
    on_server(
        {
            MAILROOM: Counts(400_000, 400_000, 32_000, 3_000),
            RAW_POSTGRES: Counts(150_000, 250_000, 64_000, 3_000),
            RIVER: Counts(40_000, 50_000, 4_800, 2_000),
            GRAPHILE_WORKER: Counts(70_000, 40_000, 1_600, 1_000),
            PG_BOSS: Counts(40_000, 40_000, 2_400, 1_000),
        },
        times(4, GRAPHILE_WORKER),
    ),
)

MYSQL = Backend(
    "mysql",
    stores.Mysql,
    on_server(
        {
            MAILROOM: Counts(400_000, 400_000, 32_000, 3_000),
            RAW_MYSQL: Counts(100_000, 200_000, 80_000, 3_000),
            WATERMILL_SQL: Counts(100_000, 160_000, 9_600, 3_000),
        }
    ),
)

OUTBOX = [
    Scenario(
        "forward",
        "forward",
        {MAILROOM: 150_000, WATERMILL_FORWARDER: 50_000},
        [Row("outbox, forward a backlog", RATE, [ratio_of(2)])],
        fill="stash",
        fill_in_outage=True,
    ),
    send(
        "commit-16",
        "outbox, 16 senders' transactions to handled",
        {MAILROOM: 8_000, WATERMILL_FORWARDER: 6_000},
        ratio_of(2),
    ),
    Scenario(
        "commit-latency",
        "commit-latency",
        dict.fromkeys([MAILROOM, WATERMILL_FORWARDER], PACED),
        [
            Row("outbox, transaction to handler at 200/s, p50", P50, [under(10)]),
            Row("outbox, transaction to handler at 200/s, p99", P99),
        ],
        runs=3,
    ),
]

REDIS_AND_POSTGRES = Backend(
    "redis+postgres",
    stores.RedisAndPostgres,
    [
        *OUTBOX,
        Scenario("drain", "drain", {MAILROOM: BACKLOG}, [Row("drain", RATE)], fill="send-bulk"),
        *inbox(BACKLOG, 50_000, 3_000),
    ],
)

# One count for all, since the broker's pace depends on the length of the queue.
QUEUED = dict.fromkeys([MAILROOM, RAW_AMQP, SPRING_AMQP, WATERMILL_AMQP, AMQPLIB], 100_000)

RABBITMQ = Backend("rabbitmq", stores.Rabbitmq, on_broker(QUEUED, SPRING_AMQP), [RAW_AMQP])

LOGGED = dict.fromkeys([MAILROOM, RAW_KAFKA, SPRING_KAFKA], 1_000_000) | {WATERMILL_KAFKA: 300_000}

KAFKA = Backend(
    "kafka",
    stores.Kafka,
    [
        *on_broker(LOGGED, SPRING_KAFKA),
        Scenario(
            "drain-slow-keyed",
            "drain",
            {MAILROOM: 20_000, SPRING_KAFKA: 2_000},
            [Row("drain, 10 ms handler, 1,000 keys in order", RATE, [times(10, SPRING_KAFKA)])],
            fill="fill",
            variant="slow-keyed",
            runs=1,
        ),
    ],
    tools=[RAW_KAFKA],
)

# An emulator slows as its backlog grows, so every driver has the same.
SQS = Backend(
    "sqs",
    stores.Sqs,
    on_cloud(
        dict.fromkeys([MAILROOM, RAW_SQS, AWS_SDK], 3_000), 2_000, 0.35, ratio_or_limit(2, 0.9)
    ),
)

PUBSUB = Backend(
    "pubsub",
    stores.Pubsub,
    on_cloud(dict.fromkeys([MAILROOM, RAW_PUBSUB], 100_000), 20_000, 0.05, share_of_raw(0.9)),
)

BACKENDS = [
    SQLITE,
    MEMORY,
    REDIS,
    POSTGRES,
    MYSQL,
    REDIS_AND_POSTGRES,
    RABBITMQ,
    KAFKA,
    SQS,
    PUBSUB,
    FEATURES,
]
