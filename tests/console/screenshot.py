"""Runs a small shop with a few things wrong, and photographs its console.

Usage: /usr/bin/python3 -B tests/console/screenshot.py build/release/bin/mailroom docs/console.png
"""

import contextlib
import json
import math
import random
import sys
import time
from collections.abc import Iterator
from typing import Any

from browser import Browser
from deployment import Deployment

SECONDS = 100
SIZE = (1360, 1030)


def work(milliseconds: float, declined: float) -> None:
    """A stream worker that takes about that long, and rejects that share."""
    for line in sys.stdin:
        message = json.loads(line)
        time.sleep(random.uniform(0.5, 1.5) * milliseconds / 1000)
        answer = {"outcome": "done", "reply": message["payload"]}
        if random.random() < declined:
            error = f"the card ending in {random.randint(1000, 9999)} was declined"
            if random.random() < 0.2:
                error = f"no exchange rate for order {json.loads(message['payload'])['order']}"
            answer = {"outcome": "reject", "error": error}
        print(json.dumps({"id": message["id"], **answer}), flush=True)


def worker(listen: str, milliseconds: int, declined: float = 0, **options: Any) -> dict[str, Any]:
    command = [sys.executable, "-B", __file__, "work", str(milliseconds), str(declined)]
    return {"listen": listen, "command": command, "stream": True} | options


@contextlib.contextmanager
def busy_shop(program: str) -> Iterator[tuple[Browser, str]]:
    """Yields a browser that has been on the console for a while, and the console's URL."""
    with (
        contextlib.closing(Deployment(program, "sqlite:shop.db")) as shop,
        contextlib.closing(Browser()) as page,
    ):
        shop.run("declare", "orders.placed", "--group", "analytics")
        till = "sqlite:till.db"
        services = {
            "storefront": {
                "import": {"listen": "sales", "listen-url": till, "to": "orders.placed"}
            },
            "payments": {
                "billing": worker("orders.placed", 25, 0.04, concurrency=4, to="orders.paid"),
            },
            "warehouse": {
                "stock": worker("orders.placed", 4, concurrency=2),
                "shipping": worker("orders.paid", 50, concurrency=2, to="emails"),
            },
            "notifier": {
                "mailer": worker("emails", 10, concurrency=2),
                "digest": {"cron": "0 0 7 * * *", "zone": "Europe/Zurich", "to": "emails"},
            },
        }
        for name, components in services.items():
            shop.start_topology(name, {"components": components})
        orders = shop.start(
            "till", "send", "sales", "--lines", "--key-field=customer", "--url", till
        )
        assert orders.stdin
        url = shop.start_console()
        page.emulate(SIZE)
        page.driver.get(f"{url}?token={shop.token}")

        for tick in range(SECONDS * 5):
            for number in range(round(12 + 5 * math.sin(tick / 35) + random.uniform(-2, 2))):
                customer = f"customer-{random.randint(1, 900)}"
                order = {"order": 100 * tick + number, "customer": customer, "teas": 1 + number % 4}
                orders.stdin.write(json.dumps(order).encode() + b"\n")
            orders.stdin.flush()
            if tick == SECONDS * 4:
                shop.run("pause", "emails", "--group", "mailer")
            time.sleep(0.2)
        yield page, url


if __name__ == "__main__":
    if sys.argv[1:2] == ["work"]:
        work(*map(float, sys.argv[2:]))
    elif len(sys.argv) == 3:
        with busy_shop(sys.argv[1]) as (browser, _):
            browser.driver.save_screenshot(sys.argv[2])
    else:
        sys.exit(__doc__)
