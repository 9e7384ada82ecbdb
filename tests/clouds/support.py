"""Runs the mailroom command, and loopback mocks between it and an emulator."""

import contextlib
import http.client
import json
import os
import ssl
import subprocess
import tempfile
import threading
import unittest
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

DEADLINE = 60
FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
Reply = tuple[int, Any]  # The body is bytes, or what JSON can hold.


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def action(self) -> str:
        """Of SQS, or the verb of Pub/Sub."""
        return self.headers.get("X-Amz-Target", self.path).replace(":", ".").rpartition(".")[2]

    def forward(self, fields: Any = None) -> Reply:
        """To the emulator, with these fields in place of its own."""
        body = self.body if fields is None else json.dumps(fields).encode()
        headers = dict(self.headers.items()) | {"Content-Length": str(len(body))}
        link = http.client.HTTPConnection("127.0.0.1", int(os.environ["SERVER_PORT"]))
        with contextlib.closing(link):
            link.request(self.method, self.path, body, headers)
            reply = link.getresponse()
            return reply.status, reply.read()


class Mock(ThreadingHTTPServer):
    """Answers as a function says, or else as the emulator does."""

    request_queue_size = 256

    def __init__(self, answer: Callable[[Request], Reply | None], tls: Path | None = None) -> None:
        """`tls` is a certificate, with its key beside it."""
        self.seen: list[Request] = []
        seen = self.seen

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def log_message(self, format: str, *args: Any) -> None:
                pass

            def serve(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, self.path, self.headers, body)
                seen.append(request)
                status, reply = answer(request) or request.forward()
                reply = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(reply)))
                    self.end_headers()
                    self.wfile.write(reply)

        for method in ("GET", "PUT", "POST", "PATCH", "DELETE"):
            setattr(Handler, f"do_{method}", Handler.serve)
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http{'s' if tls else ''}://{self.host}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls, tls.with_suffix(".key"))
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


class Case(unittest.TestCase):
    """What must hold on both services is here, and runs in each one's subclass."""

    def setUp(self) -> None:
        self.orders = f"orders-{uuid.uuid4().hex[:12]}"
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.env = dict(os.environ) | {
            "HOME": str(self.folder),
            "MAILROOM_APPLICATION_NAME": "mailroom",
            "MAILROOM_LOG_LEVEL": "debug",
            "MAILROOM_MESSAGING_TIMEOUT": "30s",
        }
        self.secrets: list[str] = []

    def mock(self, answer: Callable[[Request], Reply | None], tls: Path | None = None) -> Mock:
        made = self.enterContext(Mock(answer, tls))
        self.addCleanup(made.shutdown)
        return made

    def file(self, name: str, text: str) -> str:
        (self.folder / name).write_bytes(text.encode())
        return str(self.folder / name)

    def run_command(self, *args: str, data: bytes = b"") -> tuple[int, str, str]:
        ended = subprocess.run(
            [os.environ["PROGRAM_UNDER_TEST"], *args],
            input=data,
            env=self.env,
            cwd=self.folder,
            capture_output=True,
            timeout=DEADLINE,
            check=False,
        )
        out, err = ended.stdout.decode(), ended.stderr.decode()
        for secret in self.secrets:
            self.assertNotIn(secret, out + err)
        return ended.returncode, out, err

    def mailroom(self, *args: str, data: bytes = b"") -> str:
        status, out, err = self.run_command(*args, data=data)
        self.assertEqual(status, 0, err)
        return out

    def refused(self, cause: str, *args: str, data: bytes = b"") -> None:
        status, _, err = self.run_command(*(args or ("send", self.orders, "x")), data=data)
        self.assertNotEqual(status, 0)
        self.assertRegex(err, cause)

    def take(self, count: int, group: str = "mailroom") -> list[Any]:
        out = self.mailroom("listen", self.orders, "--group", group, f"--count={count}", "--json")
        return [json.loads(line) for line in out.splitlines()]

    def work(self, script: str, *options: str) -> str:
        return self.run_command("work", self.orders, *options, "--", "sh", "-c", script)[1]

    @contextlib.contextmanager
    def running(self, *args: str) -> Iterator[subprocess.Popen[bytes]]:
        command = [os.environ["PROGRAM_UNDER_TEST"], *args]
        pipe = subprocess.PIPE
        env = self.env | {"MAILROOM_LOG_LEVEL": "error"}
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, bufsize=0
        ) as process:
            timer = threading.Timer(DEADLINE, process.kill)
            timer.start()
            try:
                yield process
            finally:
                timer.cancel()
                process.terminate()

    def work_for(self, lines: int, script: str, *options: str) -> list[str]:
        """Until the script has printed so many."""
        with self.running("work", self.orders, *options, "--", "sh", "-c", script) as worker:
            assert worker.stdout
            return [worker.stdout.readline().decode().strip() for _ in range(lines)]

    def dead_letters(self) -> dict[str, Any]:
        listed = self.mailroom("dlq", "list", self.orders, "--json").splitlines()
        return {letter["payload"]: letter for letter in map(json.loads, listed)}

    def write_sample(self) -> None:
        """Leaves two groups a waiting retry and some unread messages, and one a dead letter."""
        self.orders = "fixture"
        self.mailroom("declare", self.orders)
        self.mailroom("declare", self.orders, "--group=shipping")
        self.mailroom("send", self.orders, "dead", "--id=1", "--key=ada", "--header=trace=t1")
        self.mailroom("send", self.orders, "retried", "--id=2", "--key=bob")
        for group, status in (("mailroom", 0), ("shipping", 65)):
            script = f"[ $(cat) = dead ] || exit 1; exit {status}"
            self.work(script, f"--group={group}", "--backoff=12s", "--idle=1s")
        self.mailroom("send", self.orders, "--id=3", "--header=goog x=", data=b"\x00\xff")
        self.mailroom("send", self.orders, "--id=4", "", "--expires=800000h")
        self.mailroom("send", self.orders, "--id=5", "delayed", "--delay=5s")
        zstd = "--set=mailroom.messaging.compression=zstd"
        self.mailroom("send", self.orders, "--id=6", "z" * 300, "--header=goog=" + "g" * 900, zstd)

    def save_fixture(self, dump: Any) -> None:
        Path(os.environ["NEW_FIXTURE"]).write_text(json.dumps(dump, indent=1) + "\n")

    def check_sample(self) -> None:
        self.orders = "fixture"
        (letter,) = self.dead_letters().values()
        self.assertEqual((letter["id"], letter["headers"]["mailroom-group"]), ("1", "shipping"))
        self.mailroom("dlq", "replay", self.orders)
        expected = [
            ("1", 1, "ada", "dead", {"trace": "t1"}),
            ("2", 2, "bob", "retried", {}),
            ("3", 1, "", "AP8=", {"goog x": ""}),
            ("4", 1, "", "", {}),
            ("5", 1, "", "delayed", {}),
            ("6", 1, "", "z" * 300, {"goog": "g" * 900}),
        ]
        for group, owed in (("shipping", expected), ("mailroom", expected[1:])):
            got = [
                (
                    each["id"],
                    each["attempt"],
                    each.get("key") or "",
                    each.get("payload_base64") or each["payload"],
                    each.get("headers", {}),
                )
                for each in sorted(self.take(len(owed), group), key=lambda each: each["id"])
            ]
            self.assertEqual(got, owed)

    def check_foreign_entries(self, send: Callable[[str, dict[str, str]], object]) -> None:
        """Each that can be read fails twice, and so goes through a retry to the dead letters."""
        nonsense = ("attempt", "lapses", "deaths", "due-at", "expires-at", "priority")
        whole = {
            "not-base64": {"mailroom-body": "base64", "mailroom-headers": "?"},
            "not-empty": {"mailroom-body": "empty"},
            "AAAA": {"mailroom-body": "rot13", "mailroom-headers": "BWFi"},
            "no-prefix": {"mailroom-prefix": "4"},
            "past-the-end": {"mailroom-prefix": "-1"},
            "unknown": {"mailroom-colour": "red"},
        }
        readable = whole | {
            "nonsense": {f"mailroom-{name}": "-9x" for name in nonsense},
            "for-nobody": {"mailroom-only-group": "nobody"},
        }
        later = {"mailroom-version": "2", "mailroom-attempt": "two", "mailroom-expires-at": "1"}
        unreadable = {"later": later, "no-frame": {"mailroom-encoding": "zstd"}}
        for payload, attributes in (unreadable | readable).items():
            send(payload, attributes)
        fail = "echo $(cat) $MAILROOM_MESSAGE_ATTEMPT; exit 1"
        options = ("--max-attempts=2", "--backoff=10ms", "--", "sh", "-c", fail)
        with self.running("work", self.orders, *options) as worker:
            assert worker.stdout
            said = [worker.stdout.readline().decode() for _ in range(2 * len(readable))]
            self.assertCountEqual(said, [f"{text} {n}\n" for text in readable for n in (1, 2)])
            while len(letters := self.dead_letters()) < len(readable | unreadable):
                self.assertIsNone(worker.poll())
        self.assertRegex(letters["later"]["headers"]["mailroom-error"], "version.*upgrade")
        self.assertRegex(letters["no-frame"]["headers"]["mailroom-error"], "damaged")
        for payload, attributes in (whole | {"later": later}).items():
            self.assertLessEqual(attributes.items(), letters[payload]["headers"].items())

    def check_no_room_for_a_dead_letter(self) -> None:
        """Another client has sent a message of the largest size. It holds up no other."""
        self.mailroom("send", self.orders, "small")
        script = "size=$(wc -c); echo $size; [ $size = 5 ] || exit 65"
        sizes = self.work_for(2, script)
        self.assertIn("5", sizes)
        sizes.remove("5")
        if not self.dead_letters():
            self.assertEqual(self.work_for(1, "wc -c"), sizes)

    def check_awkward_message(self) -> None:
        headers = {f"h{n}": "v" for n in range(120)} | {"goog": "", "AWS.x y": "é" * 900}
        options = [f"--header={name}={value}" for name, value in headers.items()]
        key = "~ключ " * 200
        self.mailroom("send", self.orders, "--key", key, *options, data=b"\x00\xff")
        self.mailroom("send", self.orders, "--id", "empty", "")
        full, empty = sorted(self.take(2), key=lambda got: got["id"])
        self.assertEqual((full["headers"], full["key"]), (headers, key))
        self.assertEqual((full["payload_base64"], empty["payload"]), ("AP8=", ""))

    def check_ordered_attempts_across_processes(self) -> None:
        self.env["MAILROOM_MESSAGING_RETRY_BACKOFF"] = "1s"
        self.mailroom("declare", self.orders)
        self.mailroom("send", self.orders, "--lines", "--key-field=k", data=b'{"k":1}\n{"k":"1"}\n')
        fail = "echo $(cat) $MAILROOM_MESSAGE_ATTEMPT; exit 1"
        said: list[str] = []
        while "".join(said).count("\n") < 4 and len(said) < 60:
            said.append(self.work(fail, "--ordered", "--idle=600ms"))
        expected = ['{"k":1} 1', '{"k":1} 2', '{"k":1} 3', '{"k":"1"} 1']
        self.assertEqual("".join(said).splitlines()[:4], expected)
