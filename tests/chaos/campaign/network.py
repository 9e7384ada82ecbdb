"""Connections that can be broken, through toxiproxy."""

import asyncio
import contextlib
import http.client
import json
import os
from asyncio.subprocess import Process
from random import Random

from .processes import ROOT, SetupError, Stage, eventually, free_port, kill, output_of

BOTH = ("upstream", "downstream")
FAULTS = ("cut", "reset", "delay", "hold", "silence", "silence-requests", "silence-answers")


class Link:
    """A port that leads to another. Each has a toxiproxy of its own, so one can be replaced."""

    def __init__(self, stage: Stage, name: str, upstream: int, port: int | None = None) -> None:
        self.name = name
        self.port = port or free_port()
        self._stage = stage
        self._upstream = upstream
        self._api = 0
        self._process: Process | None = None

    async def open(self) -> None:
        """Does nothing while the proxy runs."""
        if self._process and self._process.returncode is None:
            return
        program = await output_of(ROOT / "tests/chaos/toxiproxy/build")
        route = {
            "name": "link",
            "listen": f"127.0.0.1:{self.port}",
            "upstream": f"127.0.0.1:{self._upstream}",
        }

        async def is_routing() -> bool:
            if not self._process or self._process.returncode is not None:
                self._api = free_port()
                self._process = await self._stage.spawn(
                    "proxies",
                    *(program, "-host", "127.0.0.1", "-port", str(self._api)),
                    env={**os.environ, "LOG_LEVEL": "fatal", "GOMAXPROCS": "1"},
                )
            with contextlib.suppress(SetupError):
                await self._ask("POST", "/populate", [route])
                return True
            return False

        await eventually(f"the proxy of {self.name}", is_routing)

    async def suffer(self, fault: str, random: Random, seconds: float) -> None:
        try:
            await self._suffer(fault, random, seconds)
        except SetupError:
            # toxiproxy can crash or hang when a toxic changes as a connection ends.
            assert self._process
            await kill(self._process)
            await self.open()

    async def _suffer(self, fault: str, random: Random, seconds: float) -> None:
        if fault == "cut":
            await self._ask("POST", "/proxies/link", {"enabled": False})
            await asyncio.sleep(seconds)
            await self._ask("POST", "/proxies/link", {"enabled": True})
            return
        one_way = (random.choice(BOTH),)
        # What `hold` kept back arrives at its end: on some connections, after later requests.
        streams, toxic, attributes, share = {
            "reset": (one_way, "reset_peer", {"timeout": random.randrange(50)}, 1),
            "delay": (BOTH, "latency", {"latency": random.randrange(20, 400), "jitter": 20}, 1),
            "hold": (one_way, "latency", {"latency": 600_000}, random.choice((0.5, 1))),
            "silence": (BOTH, "timeout", {"timeout": 0}, 1),
            "silence-requests": (BOTH[:1], "timeout", {"timeout": 0}, 1),
            "silence-answers": (BOTH[1:], "timeout", {"timeout": 0}, 1),
        }[fault]
        for stream in streams:
            added = {"type": toxic, "attributes": attributes, "toxicity": share}
            await self._ask(
                "POST", "/proxies/link/toxics", {"name": stream, "stream": stream, **added}
            )
        await asyncio.sleep(seconds)
        for stream in streams:
            await self._ask("DELETE", f"/proxies/link/toxics/{stream}")

    async def _ask(self, method: str, path: str, body: object = None) -> None:
        def ask() -> None:
            api = http.client.HTTPConnection("127.0.0.1", self._api, timeout=4)
            try:
                api.request(method, path, json.dumps(body))
                answer = api.getresponse()
                if answer.status >= 300:
                    raise SetupError(f"toxiproxy refused {path}: {answer.read().decode()}")
            except (OSError, http.client.HTTPException) as cause:
                raise SetupError(f"toxiproxy did not answer: {cause}") from cause
            finally:
                api.close()

        await asyncio.to_thread(ask)
