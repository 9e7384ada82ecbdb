"""Pub/Sub against Google's Go client, and against the failures that pstest never has."""

import base64
import itertools
import json
import os
import subprocess
import threading
import time
import unittest
from email.message import Message
from typing import Any
from urllib.parse import parse_qs

from support import DEADLINE, FIXTURES, Case, Mock, Reply, Request


def error(number: int, status: str, message: str = "No.") -> Reply:
    return number, {"error": {"code": number, "status": status, "message": message}}


def output_of(*command: str, data: bytes = b"") -> bytes:
    return subprocess.check_output(command, input=data, timeout=DEADLINE)


def go_client(*args: str, data: bytes = b"") -> bytes:
    return output_of(os.environ["SERVER_CONTROL"], "admin", *args, data=data)


def publish_raw(topic: str, text: str, attributes: dict[str, str]) -> None:
    line = {"Data": base64.b64encode(text.encode()).decode(), "Attributes": attributes}
    go_client("publish", topic, data=json.dumps(line).encode())


def rest(method: str, path: str, fields: Any = None) -> Any:
    status, body = Request(method, f"/v1/{path}", Message(), b"").forward(fields)
    assert status == 200, body
    return json.loads(body)


def from_base64url(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


class PubSub(Case):
    def issue(self, seconds: int = 3600) -> Reply:
        self.secrets.append(f"t0ken-{len(self.secrets)}")
        return 200, {"access_token": self.secrets[-1], "expires_in": seconds}

    def through(self, answer: Any = lambda request: None) -> Mock:
        """As to the service itself, with a token from a metadata server."""
        front = self.mock(answer)
        self.env.pop("PUBSUB_EMULATOR_HOST", None)
        self.env["MAILROOM_MESSAGING_PUBSUB_ENDPOINT"] = front.url
        self.env["GCE_METADATA_HOST"] = self.mock(lambda request: self.issue()).host
        return front

    def check_renewal(self, front: Mock) -> None:
        self.mailroom("send", self.orders, "x", "--delay=2500ms")
        first = len(front.seen)
        self.work("true", "--idle=3s")
        tokens = {each.headers["Authorization"] for each in front.seen[first:]}
        self.assertGreater(len(tokens), 1)
        self.assertLessEqual(tokens, {f"Bearer {secret}" for secret in self.secrets})

    def test_key_file(self) -> None:
        pem = output_of("openssl", "genpkey", "-quiet", "-algorithm", "RSA").decode()
        server = self.mock(lambda request: self.issue(4))
        key = {"type": "service_account", "client_email": "w@scratch", "token_uri": server.url}
        front = self.through()
        for text, cause in (("[]", "not the JSON key"), (json.dumps(key), "no RSA private_key")):
            self.env["GOOGLE_APPLICATION_CREDENTIALS"] = self.file("key.json", text)
            self.refused(cause)
        self.file("key.json", "\ufeff" + json.dumps(key | {"private_key": pem}))
        self.check_renewal(front)

        (assertion,) = parse_qs(server.seen[0].body.decode())["assertion"]
        signed, _, signature = assertion.rpartition(".")
        command = ("openssl", "dgst", "-sha256", "-sign", self.file("key.pem", pem))
        self.assertEqual(from_base64url(signature), output_of(*command, data=signed.encode()))
        head, claims = (json.loads(from_base64url(part)) for part in signed.split("."))
        self.assertEqual((head["alg"], claims["iss"]), ("RS256", "w@scratch"))
        self.assertEqual(claims["aud"], server.url)
        self.assertTrue(claims["iat"] < time.time() < claims["exp"] <= claims["iat"] + 3600)

    def test_metadata_server(self) -> None:
        front = self.through()
        self.env["GCE_METADATA_HOST"] = self.mock(lambda request: (404, {})).host
        self.refused("no Google credentials")
        self.env["GCE_METADATA_HOST"] = self.mock(
            lambda asked: (
                self.issue(4) if asked.headers["Metadata-Flavor"] == "Google" else (403, {})
            )
        ).host
        self.check_renewal(front)

    def test_a_token_that_is_refused_is_replaced(self) -> None:
        first = "Bearer t0ken-0"
        expired = error(401, "UNAUTHENTICATED")
        self.through(lambda asked: expired if asked.headers["Authorization"] == first else None)
        self.mailroom("send", self.orders, "x")

    def test_refusals_name_their_cause(self) -> None:
        self.through(lambda asked: error(401, "UNAUTHENTICATED", asked.headers["Authorization"]))
        self.refused("wrong or expired")
        self.through(lambda request: error(403, "PERMISSION_DENIED"))
        self.refused("permission denied for pubsub.topics.publish")
        self.through(lambda request: error(404, "NOT_FOUND"))
        self.refused("check the project")
        self.refused("too large for Pub/Sub", "send", self.orders, data=b"x" * 8_000_000)
        self.refused("lease", "listen", self.orders, "--set=mailroom.messaging.lease=11m")

    def test_messages_to_and_from_the_go_client(self) -> None:
        go_client("subscribe", self.orders, self.orders + "-sub")
        self.mailroom("send", self.orders, "--key=ada", "--header=trace=t1", data=b"\x00\xff")
        got = json.loads(go_client("receive", self.orders + "-sub", "1"))
        self.assertEqual((got["Data"], got["OrderingKey"]), ("AP8=", "ada"))
        self.assertEqual(got["Attributes"]["trace"], "t1")

        sent = {"Data": "aGk=", "Attributes": {"a": "b"}, "OrderingKey": "bob"}
        go_client("publish", self.orders, data=json.dumps(sent).encode())
        (got,) = self.take(1, self.orders + "-sub")
        self.assertEqual((got["payload"], got["headers"], got["key"]), ("hi", {"a": "b"}, "bob"))

    def test_a_sender_that_has_yet_to_hear_that_the_last_group_is_forgotten(self) -> None:
        self.mailroom("declare", self.orders, "--group=g")
        path = f"projects/scratch/topics/{self.orders}/subscriptions"
        old = rest("GET", path)
        self.mailroom("forget", self.orders, "--group=g")
        stale = [old]
        self.through(lambda asked: (200, stale.pop()) if path in asked.path and stale else None)
        self.mailroom("send", self.orders, "x")
        self.mailroom("declare", self.orders, "--group=later")
        self.mailroom("send", self.orders, "y")
        self.assertCountEqual([got["payload"] for got in self.take(2, "later")], ["x", "y"])

    def test_many_listeners_on_a_slow_service_do_not_share_one_timeout(self) -> None:
        groups = [f"g{number}" for number in range(12)]
        for name in groups:
            self.mailroom("declare", self.orders, f"--group={name}")
        self.mailroom("send", self.orders, "x")
        self.through(lambda asked: time.sleep(0.9) if asked.action == "modifyAckDeadline" else None)
        self.env["MAILROOM_MESSAGING_TIMEOUT"] = "7s"
        parts = {name: {"listen": self.orders, "command": ["echo", name]} for name in groups}
        with self.running("run", self.file("t.yaml", json.dumps({"components": parts}))) as run:
            assert run.stdout and run.stderr
            said = [run.stdout.readline().decode().strip() for _ in groups]
            run.kill()
            self.assertNotIn(b"subscriptions.consume", run.stderr.read())
        self.assertCountEqual(said, groups)

    def test_foreign_and_corrupt_entries(self) -> None:
        self.mailroom("declare", self.orders)
        self.check_foreign_entries(lambda text, named: publish_raw(self.orders, text, named))

    def test_no_room_for_a_dead_letter(self) -> None:
        self.mailroom("declare", self.orders)
        message = {"data": "eHh4" * 2_499_990}
        rest("POST", f"projects/scratch/topics/{self.orders}:publish", {"messages": [message]})
        self.check_no_room_for_a_dead_letter()

    @unittest.skipUnless("NEW_FIXTURE" in os.environ, "it writes to the path in NEW_FIXTURE")
    def test_write_fixture(self) -> None:
        self.write_sample()
        time.sleep(12)
        dump = []
        for each in rest("GET", "projects/scratch/subscriptions")["subscriptions"]:
            messages = []
            asked = {"maxMessages": 10, "returnImmediately": True}
            for got in rest("POST", each["name"] + ":pull", asked).get("receivedMessages", []):
                del got["message"]["messageId"], got["message"]["publishTime"]
                messages.append(got["message"])
            dump.append({"subscription": each, "messages": messages})
        self.save_fixture(sorted(dump, key=lambda each: str(each["subscription"]["name"])))

    def test_what_version_1_left_is_read_whole(self) -> None:
        dump = json.loads((FIXTURES / "v1/pubsub.json").read_text())
        topics = {each["subscription"]["topic"]: each["messages"] for each in dump}
        for topic in topics:
            rest("PUT", topic, {})
        for each in dump:
            rest("PUT", each["subscription"]["name"], each["subscription"])
            # So it is enough to send them once, to the topic.
            self.assertCountEqual(each["messages"], topics[each["subscription"]["topic"]])
        for topic, messages in topics.items():
            for message in messages:
                rest("POST", topic + ":publish", {"messages": [message]})
        self.check_sample()

    def test_awkward_message(self) -> None:
        self.check_awkward_message()

    def test_ordered_attempts_across_processes(self) -> None:
        self.check_ordered_attempts_across_processes()

    def test_subscriptions_do_not_expire(self) -> None:
        front = self.through()
        self.mailroom("declare", self.orders)
        made = [r for r in front.seen if r.method == "PUT" and "/subscriptions/" in r.path]
        self.assertEqual({str(json.loads(r.body)["expirationPolicy"]) for r in made}, {"{}"})

    def test_a_name_is_not_taken_for_an_error_code(self) -> None:
        self.env["MAILROOM_MESSAGING_TIMEOUT"] = "10s"
        self.mailroom("send", "Throttled-" + self.orders, "x")

    def test_a_sender_outlasts_the_quota_of_its_checks(self) -> None:
        sent = threading.Event()

        def exhausted(request: Request) -> Reply | None:
            if request.action == "publish" and not sent.is_set():
                time.sleep(1.1)  # The check of a topic with no group is good for a second.
                sent.set()
            is_check = sent.is_set() and request.method == "GET"
            return error(429, "RESOURCE_EXHAUSTED") if is_check else None

        self.through(exhausted)
        self.env["MAILROOM_MESSAGING_TIMEOUT"] = "10s"
        command = [os.environ["PROGRAM_UNDER_TEST"], "send", self.orders, "--lines"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=self.env, bufsize=0) as sender:
            assert sender.stdin
            sender.stdin.write(b"first\n")
            self.assertTrue(sent.wait(DEADLINE))
            sender.stdin.write(b"second\n")
        self.assertEqual(sender.returncode, 0)

    def test_what_is_held_outlasts_pulls_that_find_nothing(self) -> None:
        self.mailroom("send", self.orders, "x")
        front = self.through(lambda request: (200, {}) if request.action == "pull" else None)
        self.mailroom("declare", self.orders)

        def deletes_after(hours: int) -> bool:
            holder = f"/v1/projects/scratch/subscriptions/{self.orders}~~held"
            labels = json.loads(Request("GET", holder, Message(), b"").forward()[1])["labels"]
            earlier = {name: str(int(at) - hours * 3_600_000) for name, at in labels.items()}
            change = {"subscription": {"labels": earlier}, "updateMask": "labels"}
            Request("PATCH", holder, Message(), b"").forward(change)
            self.mailroom("declare", self.orders)
            return any(each.method == "DELETE" for each in front.seen)

        self.assertEqual([deletes_after(hours) for hours in (1, 24, 26)], [False, False, True])

    def test_an_acknowledgement_that_has_expired_spoils_no_other(self) -> None:
        bad: list[str] = []
        acknowledged: set[str] = set()

        def exactly_once(request: Request) -> Reply | None:
            if request.action != "acknowledge":
                return None
            ids = json.loads(request.body)["ackIds"]
            bad.extend(ids[:1] if len(ids) > 1 and not bad else [])
            if set(bad) & set(ids):
                return error(400, "INVALID_ARGUMENT")
            acknowledged.update(ids)
            return None

        self.mailroom("declare", self.orders)
        self.mailroom("send", self.orders, "--lines", data=b"x\n" * 50)
        self.through(exactly_once)
        self.take(50)
        self.assertGreaterEqual(len(acknowledged), 49)

    def test_a_subscription_that_counts_nothing_is_warned_of(self) -> None:
        go_client("subscribe", self.orders, self.orders + "-sub")
        self.mailroom("send", self.orders, "x")
        listen = ("listen", self.orders, f"--group={self.orders}-sub", "--count=1")
        self.assertIn("are not counted", self.run_command(*listen)[2])

    def test_a_long_delay_is_never_early(self) -> None:
        self.mailroom("declare", self.orders)
        front = self.through()
        self.mailroom("send", self.orders, "x", "--delay=30d")
        self.assertEqual(self.work("echo early", "--idle=1500ms"), "")
        self.assertTrue(any(b'"ackDeadlineSeconds":600' in each.body for each in front.seen))

    def test_failures_in_passing_lose_and_repeat_nothing(self) -> None:
        turns = {name: itertools.count() for name in ("publish", "pull", "acknowledge")}

        def flaky(request: Request) -> Reply | None:
            if request.action not in turns:
                return None
            empty = (200, {}) if request.action == "pull" else (502, b"oops")
            return [error(429, "RESOURCE_EXHAUSTED"), empty, None][next(turns[request.action]) % 3]

        self.mailroom("declare", self.orders)
        self.through(flaky)
        payloads = sorted(f"m{n}" for n in range(5))
        self.mailroom("send", self.orders, "--lines", data="\n".join(payloads).encode())
        self.assertEqual(sorted(got["payload"] for got in self.take(5)), payloads)

    def test_a_process_that_may_create_nothing(self) -> None:
        denied = error(403, "PERMISSION_DENIED")
        self.mailroom("declare", self.orders)
        self.through(lambda request: denied if request.method == "PUT" else None)
        self.refused("no subscription would keep", "send", self.orders + "-other", "x")
        self.mailroom("send", self.orders, "x")
        # The roles of a publisher and a subscriber, and no viewer's.
        self.through(lambda request: None if request.method == "POST" else denied)
        self.work("exit 65", "--idle=2s")

        polls = itertools.count()
        self.through(lambda r: (200, {}) if r.action == "pull" and next(polls) < 2 else None)
        self.assertIn("exit status 65", self.mailroom("dlq", "list", self.orders))


if __name__ == "__main__":
    unittest.main()
