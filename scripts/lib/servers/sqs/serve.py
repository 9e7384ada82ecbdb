"""Serves moto's SQS and SNS on a loopback port: serve.py PORT.

moto's own server closes every connection, loses messages to races between its threads, and spins
while a FIFO queue is blocked. This one lets moto answer one request at a time, and does the waiting
of a long poll itself. It also enforces some documented rules that moto does not.
"""

import contextlib
import functools
import json
import re
import select
import socket
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from moto.core import DEFAULT_ACCOUNT_ID, responses
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.sns import models as sns
from moto.sqs import models as sqs
from moto.sqs.exceptions import InvalidParameterValue
from werkzeug.test import EnvironBuilder, run_wsgi_app

moto = DomainDispatcherApplication(create_backend_app)
turn = threading.Condition()
FORBIDDEN = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
COUNTS = {
    "ApproximateNumberOfMessages": "approximate_number_of_messages",
    "ApproximateNumberOfMessagesDelayed": "approximate_number_of_messages_delayed",
    "ApproximateNumberOfMessagesNotVisible": "approximate_number_of_messages_not_visible",
}


def visible_in(queue: Any) -> Iterator[Any]:
    now = time.time() * 1000
    return (each for each in queue._messages if each.visible_at < now >= each.delayed_until)


def speed_up() -> None:
    """moto counts a whole queue several times for each message that it sends or receives."""
    get_attributes = sqs.SQSBackend.get_queue_attributes

    def with_counts(backend: Any, name: str, wanted: list[str]) -> Any:
        found = get_attributes(backend, name, wanted)
        queue = backend.get_queue(name)
        if found.keys() & COUNTS.keys():
            ready = sum(1 for _ in visible_in(queue))
            delayed = sum(each.delayed for each in queue._messages)
            counts = (ready, delayed, len(queue._messages) - ready - delayed)
            found |= {key: n for key, n in zip(COUNTS, counts, strict=True) if key in found}
        return found

    for name in COUNTS.values():
        setattr(sqs.Queue, name, 0)
    sqs.SQSBackend.get_queue_attributes = with_counts
    sqs.Queue.messages = property(visible_in)
    responses.method_names_from_class = functools.cache(responses.method_names_from_class)


def tighten() -> None:
    send, deliver = sqs.SQSBackend.send_message, sns.Subscription.publish
    create = sqs.SQSBackend.create_queue

    def create_keeping_tags(backend: Any, name: str, tags: Any = None, **options: Any) -> Any:
        return create(backend, name, None if name in backend.queues else tags, **options)

    def checked_send(backend: Any, name: str, body: str, **options: Any) -> Any:
        attributes = options.get("message_attributes") or {}
        texts = [body, *(each.get("StringValue", "-") for each in attributes.values())]
        size = sum(len(text.encode()) for text in [*texts, *attributes])
        if len(attributes) > 10 or size > backend.get_queue(name).maximum_message_size:
            raise InvalidParameterValue("The message has too many attributes or bytes.")
        if any(not text or FORBIDDEN.search(text) for text in texts):
            raise InvalidParameterValue("A text is empty, or holds an invalid character.")
        return send(backend, name, body, **options)

    def deliver_if_allowed(subscription: Any, *message: Any, **options: Any) -> None:
        if subscription.protocol != "sqs":
            return
        *_, region, account, name = subscription.endpoint.split(":")
        queue = sqs.sqs_backends[account][region].queues.get(name)
        # Like the service, it tells the publisher nothing of what it could not deliver.
        if queue and f'"{subscription.topic.arn}"' in (queue.policy or ""):
            with contextlib.suppress(InvalidParameterValue):
                deliver(subscription, *message, **options)

    sqs.SQSBackend.create_queue = create_keeping_tags
    sqs.SQSBackend.send_message = checked_send
    sns.Subscription.publish = deliver_if_allowed


def can_deliver(queue: Any) -> bool:
    if not queue.fifo_queue:
        return any(visible_in(queue))
    # moto ends these one by one as it receives, and so would let a key's second message go first.
    queue.pending_messages.difference_update([m for m in queue.pending_messages if m.visible])
    busy = queue.pending_message_groups
    return any(each.group_id not in busy for each in visible_in(queue))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle_expect_100(self) -> bool:
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def client_left(self) -> bool:
        watch = select.poll()
        watch.register(self.connection, select.POLLRDHUP)
        return bool(watch.poll(0))

    def ask_moto(self, body: bytes) -> tuple[int, str, bytes]:
        request = EnvironBuilder(
            self.path,
            base_url=f"http://{self.headers['Host']}",
            method="POST",
            headers=[pair for pair in self.headers.items() if pair[0].lower() != "content-length"],
            data=body,
        )
        parts, status, headers = run_wsgi_app(moto, request.get_environ(), buffered=True)
        return int(status.split()[0]), headers.get("Content-Type", "text/plain"), b"".join(parts)

    def receive(self, wanted: dict[str, Any]) -> tuple[int, str, bytes]:
        region = self.headers["Authorization"].split("/")[2]
        queues = sqs.sqs_backends[DEFAULT_ACCOUNT_ID][region].queues
        name = wanted["QueueUrl"].rpartition("/")[2]
        wait = wanted.get("WaitTimeSeconds", 0)
        until = time.monotonic() + wait
        while name in queues and wait <= 20 and not can_deliver(queues[name]):
            if time.monotonic() >= until or self.client_left():
                return 200, "application/x-amz-json-1.0", b"{}"
            turn.wait(min(until - time.monotonic(), 0.05 if queues[name]._messages else 1))
        if self.client_left():
            raise ConnectionResetError
        reply = self.ask_moto(json.dumps(wanted | {"WaitTimeSeconds": wait * (wait > 20)}).encode())
        if self.client_left():
            handles = {each["ReceiptHandle"] for each in json.loads(reply[2]).get("Messages", [])}
            for each in queues[name]._messages if handles else []:
                if each.receipt_handle in handles:
                    each.change_visibility(0)
        return reply

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        action = self.headers.get("X-Amz-Target", "").removeprefix("AmazonSQS.")
        with turn:
            if action == "ReceiveMessage":
                status, kind, reply = self.receive(json.loads(body))
            else:
                status, kind, reply = self.ask_moto(body)
                if not action.startswith(("Get", "List")):
                    turn.notify_all()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


class Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


if __name__ == "__main__":
    speed_up()
    tighten()
    with Server(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print("Listening", flush=True)
        server.serve_forever()
