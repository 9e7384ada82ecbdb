"""SQS against botocore, and against the failures that moto never has."""

import itertools
import json
import os
import re
import subprocess
import time
import unittest
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from support import FIXTURES, Case, Mock, Reply, Request

sqs = boto3.client("sqs")
sns = boto3.client("sns")


def error(code: str, message: str = "No.", status: int = 400) -> Reply:
    return status, {"__type": f"com.amazonaws.sqs#{code}", "message": message}


def send_raw(queue: str, body: str, attributes: dict[str, str]) -> None:
    typed = {name: {"DataType": "String", "StringValue": text} for name, text in attributes.items()}
    sqs.send_message(QueueUrl=queue, MessageBody=body, MessageAttributes=typed)


def key_of(request: Request) -> str:
    return request.headers["Authorization"].partition("Credential=")[2].partition("/")[0]


class Sqs(Case):
    def through(self, answer: Any = lambda request: None) -> Mock:
        front = self.mock(answer)
        self.env |= {"MAILROOM_MESSAGING_URL": "sqs://us-east-1", "AWS_ENDPOINT_URL": front.url}
        return front

    def policy(self) -> str:
        queue = sqs.get_queue_url(QueueName=self.orders)["QueueUrl"]
        got = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["Policy"])
        return str(got["Attributes"]["Policy"])

    def set_attributes(self, **attributes: str) -> None:
        queue = sqs.get_queue_url(QueueName=self.orders)["QueueUrl"]
        sqs.set_queue_attributes(QueueUrl=queue, Attributes=attributes)

    def let_the_policy_spread(self) -> None:
        self.set_attributes(Policy=re.sub(r"(Mailroom[A-Za-z]+)\d+", r"\g<1>1", self.policy()))

    def with_old_policy(self, policy: str) -> None:
        def stale(request: Request) -> Reply | None:
            if request.action != "GetQueueAttributes":
                return None
            fields = json.loads(request.forward()[1])
            fields["Attributes"]["Policy"] = policy
            return 200, fields

        self.through(stale)

    def without_keys(self) -> None:
        del self.env["AWS_ACCESS_KEY_ID"], self.env["AWS_SECRET_ACCESS_KEY"]

    def issue(self, seconds: int = 3600) -> dict[str, str]:
        number = len(self.secrets) // 2
        self.secrets += [f"s3cret/{number}", f"t0ken+{number}"]
        end = datetime.now(UTC) + timedelta(seconds=seconds)
        return {
            "AccessKeyId": f"key{number}",
            "SecretAccessKey": self.secrets[-2],
            "Token": self.secrets[-1],
            "Expiration": end.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }

    def check_signatures(self, front: Mock) -> None:
        self.assertTrue(front.seen)
        for seen in front.seen:
            if "Authorization" not in seen.headers:
                continue
            number = key_of(seen).removeprefix("key")
            scope, names, signature = re.findall("=([^,]+)", seen.headers["Authorization"])
            self.assertLessEqual({"host", "x-amz-security-token"}, set(names.split(";")))
            self.assertEqual(seen.headers["X-Amz-Security-Token"], f"t0ken+{number}")
            signed = {name: seen.headers[name] for name in names.split(";")}
            request = AWSRequest("POST", front.url + seen.path, signed, seen.body)
            request.context["timestamp"] = seen.headers["X-Amz-Date"]
            keys = Credentials(key_of(seen), f"s3cret/{number}")
            signer = SigV4Auth(keys, scope.split("/")[3], "us-east-1")
            text = signer.string_to_sign(request, signer.canonical_request(request))
            self.assertEqual(signature, signer.signature(text, request))

    def check_renewal(self, front: Mock) -> None:
        """Credentials that last 4 s are renewed after 2, and nothing has refused them."""
        self.mailroom("send", self.orders, "x", "--delay=2500ms")
        first = len(front.seen)
        self.mailroom("work", self.orders, "--idle=3s", "--", "true")
        keys = {key_of(each) for each in front.seen[first:] if "Authorization" in each.headers}
        self.assertGreater(len(keys), 1)
        self.check_signatures(front)

    def test_signatures_of_sqs_and_sns_are_botocores(self) -> None:
        front, keys = self.through(), self.issue()
        self.env["AWS_ACCESS_KEY_ID"] = keys["AccessKeyId"]
        self.env["AWS_SECRET_ACCESS_KEY"] = keys["SecretAccessKey"]
        self.env["AWS_SESSION_TOKEN"] = keys["Token"]
        self.mailroom("declare", self.orders, "--group=g")
        self.mailroom("send", self.orders, "a+b & é")
        self.assertTrue(any(b"PublishBatch" in each.body for each in front.seen))
        self.check_signatures(front)

    def test_web_identity(self) -> None:
        passing = ["IDPCommunicationError", "Throttling"]

        def sts(request: Request) -> Reply | None:
            if b"AssumeRoleWithWebIdentity" not in request.body:
                return None
            if passing:
                return 400, f"<R><Error><Code>{passing.pop()}</Code></Error></R>".encode()
            self.assertEqual(parse_qs(request.body.decode())["WebIdentityToken"], ["j.w+t"])
            keys = "".join(f"<{k}>{v}</{k}>" for k, v in self.issue(4).items())
            keys = keys.replace("Token>", "SessionToken>")
            result = "AssumeRoleWithWebIdentityResult"
            return 200, f"<R><{result}><Credentials>{keys}</Credentials></{result}></R>".encode()

        self.without_keys()
        self.env["AWS_WEB_IDENTITY_TOKEN_FILE"] = self.file("token", "j.w+t\n")
        self.env["AWS_ROLE_ARN"] = "arn:aws:iam::123456789012:role/worker"
        self.check_renewal(self.through(sts))

    def test_container(self) -> None:
        agent = self.mock(
            lambda asked: (
                (200, self.issue(4)) if asked.headers["Authorization"] == "pass" else (401, {})
            )
        )
        self.without_keys()
        self.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = agent.url + "/v1"
        self.refused("container.*401")
        self.env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = self.file("token", "pass\r\n")
        self.check_renewal(self.through())

    def test_instance(self) -> None:
        def metadata(asked: Request) -> Reply:
            if (asked.method, asked.path) == ("PUT", "/latest/api/token"):
                return 200, b"session"
            if asked.headers["X-aws-ec2-metadata-token"] != "session":
                return 401, {}
            return 200, self.issue(4) if asked.path.endswith("/role") else b"role\n"

        instance = self.mock(metadata)
        self.without_keys()
        self.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = instance.url
        self.refused("no AWS credentials")
        self.assertFalse(instance.seen)
        self.env["AWS_EC2_METADATA_DISABLED"] = "false"
        self.check_renewal(self.through())

    def test_shared_file(self) -> None:
        front = self.through()
        self.issue()
        self.without_keys()
        self.env["AWS_SHARED_CREDENTIALS_FILE"] = self.file(
            "credentials",
            "\ufeff[work]\r\n# old\r\nAWS_ACCESS_KEY_ID = key0\r\n\r\naws_session_token=t0ken+0\r\n"
            "aws_secret_access_key=s3cret/0\r\n[other]\r\nrole_arn=x\r\naws_access_key_id=no\r\n",
        )
        for profile, cause in (("absent", "AWS_PROFILE"), ("other", "role_arn")):
            self.env["AWS_PROFILE"] = profile
            self.refused(cause)
        self.env["AWS_PROFILE"] = "work"
        self.mailroom("send", self.orders, "x")
        self.check_signatures(front)

    def test_refusals_name_their_cause(self) -> None:
        self.env["AWS_SESSION_TOKEN"] = self.issue()["Token"]
        for reply, cause in (
            (
                error("ExpiredToken", "t0ken+0 has expired"),
                "AWS_ACCESS_KEY_ID are wrong or expired",
            ),
            (error("SignatureDoesNotMatch", "Scope it to a valid region.", 403), "'us-east-1'"),
            (error("AccessDenied", status=403), "permission denied for sqs:GetQueueUrl"),
            ((200, b"<html>Sign in</html>"), "no reply of SQS"),
        ):
            self.through(lambda request, reply=reply: reply)
            self.refused(cause)
        self.refused("too large for SQS", "send", self.orders, data=b"x" * (1 << 20))
        self.refused("fifo=true", "send", "orders.fifo", "x")

    def test_fifo_and_standard_do_not_miss_each_other_in_silence(self) -> None:
        self.mailroom("declare", self.orders)
        self.env["MAILROOM_MESSAGING_URL"] += "?fifo=true"
        self.refused("put fifo=false in the URL")

    def test_messages_to_and_from_boto3(self) -> None:
        queue = sqs.create_queue(QueueName=self.orders)["QueueUrl"]
        self.mailroom("send", self.orders, "thé <&>\r\n", "--header=trace=t1")
        got = sqs.receive_message(QueueUrl=queue, MessageAttributeNames=["All"])["Messages"][0]
        self.assertEqual(got["Body"], "thé <&>\r\n")
        self.assertEqual(got["MessageAttributes"]["trace"]["StringValue"], "t1")
        sqs.delete_message(QueueUrl=queue, ReceiptHandle=got["ReceiptHandle"])

        attributes = {"n": {"DataType": "Number", "StringValue": "7"}}
        attributes["b"] = {"DataType": "Binary", "BinaryValue": "raw"}
        sent = sqs.send_message(QueueUrl=queue, MessageBody="back", MessageAttributes=attributes)
        said = self.work("cat; echo $MAILROOM_MESSAGE_ID $MAILROOM_MESSAGE_HEADERS", "--idle=2s")
        self.assertEqual(said, f'back{sent["MessageId"]} {{"b":"raw","n":"7"}}\n')

    def test_two_applications_never_split_a_queue(self) -> None:
        sqs.create_queue(QueueName=self.orders)
        for name in ("shipping", "billing"):
            self.mailroom("declare", self.orders, f"--set=mailroom.application.name={name}")
        # The second is more than SNS takes.
        self.mailroom("send", self.orders, "--lines", data=b"a\n" + b"b" * 300_000)
        for name in ("shipping", "billing"):
            self.assertEqual({got["payload"][0] for got in self.take(2, name)}, {"a", "b"})

    def test_a_sender_that_has_yet_to_hear_of_the_first_group(self) -> None:
        self.mailroom("declare", self.orders, "--group=g")
        self.with_old_policy("")
        self.mailroom("send", self.orders, "x")
        self.through()
        self.assertEqual(self.work("cat", "--group=g", "--idle=2s"), "x")

    def test_a_sender_that_has_yet_to_hear_that_the_topic_is_out_of_use(self) -> None:
        self.mailroom("declare", self.orders)
        self.mailroom("declare", self.orders, "--group=g")
        self.let_the_policy_spread()
        old = self.policy()
        self.mailroom("forget", self.orders, "--group=g")
        self.with_old_policy(old)
        self.mailroom("send", self.orders, "x")
        self.through()
        self.assertEqual(self.work("cat", "--idle=2s"), "x")

    def test_a_new_group_misses_nothing_of_a_sender_that_has_yet_to_hear_of_it(self) -> None:
        self.mailroom("declare", self.orders)
        old = self.policy()
        self.mailroom("declare", self.orders, "--group=g")
        self.with_old_policy(old)
        self.mailroom("send", self.orders, "x")
        self.through()
        for group in ("mailroom", "g"):
            self.assertEqual(self.take(1, group)[0]["payload"], "x")

    def test_a_sender_that_has_yet_to_hear_that_the_last_group_is_forgotten(self) -> None:
        self.mailroom("declare", self.orders, "--group=g")
        self.let_the_policy_spread()
        old = self.policy()
        self.mailroom("forget", self.orders, "--group=g")
        self.with_old_policy(old)
        self.mailroom("send", self.orders, "x")
        self.through()
        self.assertEqual(self.take(1, "later")[0]["payload"], "x")

    def test_an_entry_that_fails_is_not_passed_by_the_next_of_its_key(self) -> None:
        failures = [{"Id": "0", "SenderFault": False, "Code": "InternalError"}]

        def fail_the_first(request: Request) -> Reply | None:
            if request.action != "SendMessageBatch" or not failures:
                return None
            fields = json.loads(request.body)
            del fields["Entries"][0]
            rest = json.loads(request.forward(fields)[1]) if fields["Entries"] else {}
            return 200, rest | {"Failed": [failures.pop()]}

        self.through(fail_the_first)
        self.env["MAILROOM_MESSAGING_URL"] += "?fifo=true"
        self.env["MAILROOM_MESSAGING_TIMEOUT"] = "60s"
        lines = [f'{{"k":"a","n":{number}}}' for number in range(3)]
        self.mailroom(
            "send", self.orders, "--lines", "--key-field=k", data="\n".join(lines).encode()
        )
        self.assertEqual(self.work_for(3, "cat; echo", "--ordered"), lines)

    def test_foreign_and_corrupt_entries(self) -> None:
        queue = sqs.create_queue(QueueName=self.orders)["QueueUrl"]
        self.check_foreign_entries(lambda body, attributes: send_raw(queue, body, attributes))

    def test_no_room_for_a_dead_letter(self) -> None:
        send_raw(sqs.create_queue(QueueName=self.orders)["QueueUrl"], "x" * (1 << 20), {})
        self.check_no_room_for_a_dead_letter()

    @unittest.skipUnless("NEW_FIXTURE" in os.environ, "it writes to the path in NEW_FIXTURE")
    def test_write_fixture(self) -> None:
        self.write_sample()
        time.sleep(12)
        queues = {}
        for queue in sqs.list_queues(QueueNamePrefix=self.orders)["QueueUrls"]:
            names = ["Policy", "MessageRetentionPeriod", "MaximumMessageSize"]
            got = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=names)["Attributes"]
            found = sqs.receive_message(
                QueueUrl=queue, MaxNumberOfMessages=10, MessageAttributeNames=["All"]
            )
            queues[queue.rpartition("/")[2]] = {
                "attributes": got,
                "tags": sqs.list_queue_tags(QueueUrl=queue).get("Tags", {}),
                "messages": [
                    {
                        "body": each["Body"],
                        "attributes": {
                            name: value["StringValue"]
                            for name, value in each["MessageAttributes"].items()
                        },
                    }
                    for each in found.get("Messages", [])
                ],
            }
        topic = sns.create_topic(Name=self.orders)["TopicArn"]
        fed = sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
        self.save_fixture({"queues": queues, "topics": {self.orders: [s["Endpoint"] for s in fed]}})

    def test_what_version_1_left_is_read_whole(self) -> None:
        dump = json.loads((FIXTURES / "v1/sqs.json").read_text())
        for name, queue in dump["queues"].items():
            made = sqs.create_queue(
                QueueName=name, Attributes=queue["attributes"], tags=queue["tags"]
            )
            for each in queue["messages"]:
                send_raw(made["QueueUrl"], each["body"], each["attributes"])
        for name, queues in dump["topics"].items():
            topic = sns.create_topic(Name=name)["TopicArn"]
            for arn in queues:
                raw = {"RawMessageDelivery": "true"}
                sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn, Attributes=raw)
        self.check_sample()
        self.mailroom("send", self.orders, "new")
        for group in ("mailroom", "shipping"):
            self.assertEqual(self.take(1, group)[0]["payload"], "new")

    def test_a_declaration_that_has_yet_to_hear_of_another(self) -> None:
        self.mailroom("declare", self.orders, "--group=first")
        self.with_old_policy("")
        self.mailroom("declare", self.orders, "--group=second")
        self.through()
        self.mailroom("send", self.orders, "x")
        self.assertEqual(self.work("cat", "--group=first", "--idle=2s"), "x")

    def test_a_queue_that_may_refuse_its_topic_is_sent_to_directly(self) -> None:
        sqs.create_queue(QueueName=self.orders)
        self.mailroom("declare", self.orders)
        self.mailroom("declare", self.orders, "--group=g")
        front = self.through()

        def uses_topic() -> bool:
            front.seen.clear()
            self.mailroom("send", self.orders, "x")
            return any(b"PublishBatch" in each.body for each in front.seen)

        self.assertFalse(uses_topic())
        self.let_the_policy_spread()
        self.assertTrue(uses_topic())
        # moto drops a policy that is not set again.
        self.set_attributes(KmsMasterKeyId="alias/aws/sqs", Policy=self.policy())
        self.assertFalse(uses_topic())
        for group in ("mailroom", "g"):
            self.assertEqual(len(self.take(3, group)), 3)

    def test_a_name_that_was_just_deleted_is_waited_for(self) -> None:
        refusals = [error("QueueDeletedRecently")] * 2
        self.through(lambda r: refusals.pop() if r.action == "CreateQueue" and refusals else None)
        self.mailroom("send", self.orders, "x")
        self.assertEqual(refusals, [])

    def test_notes_that_are_refused_are_not_tried_at_each_message(self) -> None:
        self.env["MAILROOM_MESSAGING_URL"] += "?fifo=true"
        self.env["MAILROOM_MESSAGING_RETRY_BACKOFF"] = "10ms"
        self.env["MAILROOM_MESSAGING_RETRY_MAX_ATTEMPTS"] = "6"
        self.mailroom("declare", self.orders)
        self.mailroom("send", self.orders, "x", "--key=k")
        front = self.through(lambda r: error("AccessDenied") if r.action == "TagQueue" else None)
        self.env["MAILROOM_MESSAGING_URL"] += "?fifo=true"
        self.assertEqual(self.work("cat; exit 1", "--ordered", "--idle=2s"), "x" * 6)
        self.assertLess(sum(each.action == "TagQueue" for each in front.seen), 4)

    def test_only_a_trusted_certificate_of_the_host_will_do(self) -> None:
        script = Path(__file__).parent.parent / "servers" / "certificates"
        subprocess.run([script, self.folder], check=True, capture_output=True)
        for name, options in (
            ("server", ""),
            ("server", "&ca-file=other-ca.crt"),
            ("server", "&ca-file=absent.crt"),
            ("client", "&ca-file=ca.crt"),  # It names no host.
        ):
            front = self.mock(lambda request: None, self.folder / f"{name}.crt")
            self.env["MAILROOM_MESSAGING_URL"] = f"sqs://{front.host}?tls=true{options}"
            self.refused("certificate")
            self.assertEqual(front.seen, [])
        front = self.mock(lambda request: None, self.folder / "server.crt")
        self.env["MAILROOM_MESSAGING_URL"] = f"sqs://{front.host}?tls=true&ca-file=ca.crt"
        self.mailroom("send", self.orders, "x")

    def test_awkward_message(self) -> None:
        self.env["MAILROOM_MESSAGING_URL"] += "?fifo=true"
        self.mailroom("declare", self.orders, "--group=mailroom")
        self.check_awkward_message()

    def test_ordered_attempts_across_processes(self) -> None:
        self.env["MAILROOM_MESSAGING_URL"] += "?fifo=true"
        self.check_ordered_attempts_across_processes()

    def test_fifo_keeps_an_id_that_is_sent_twice(self) -> None:
        self.env["MAILROOM_MESSAGING_URL"] += "?fifo=true"
        self.mailroom("declare", self.orders)
        for _ in range(2):
            self.mailroom("send", self.orders, "x", "--id=same", "--key=k")
        self.assertEqual(len(self.take(2)), 2)

    def test_a_long_delay_is_never_early(self) -> None:
        def no_delay(request: Request) -> Reply | None:
            if request.action != "SendMessageBatch":
                return None
            fields = json.loads(request.body)
            self.assertEqual(fields["Entries"][0].pop("DelaySeconds"), 900)
            return request.forward(fields)

        self.mailroom("declare", self.orders)
        front = self.through(no_delay)
        self.mailroom("send", self.orders, "x", "--delay=30d")
        self.assertEqual(self.work("echo early", "--idle=1500ms"), "")
        self.assertTrue(any(b'"VisibilityTimeout":21600' in each.body for each in front.seen))

    def test_failures_in_passing_lose_and_repeat_nothing(self) -> None:
        turns = {name: itertools.count() for name in ("SendMessageBatch", "DeleteMessageBatch")}
        polls = itertools.count()

        def flaky(request: Request) -> Reply | None:
            if request.action == "ReceiveMessage":
                return [(200, {}), (503, b""), None, None][next(polls) % 4]
            if request.action not in turns:
                return None
            turn, fields = next(turns[request.action]) % 4, json.loads(request.body)
            if turn < 2:
                return [error("RequestThrottled"), (500, b"oops")][turn]
            if len(fields["Entries"]) == 1:
                return None
            failed = {"Id": fields["Entries"].pop()["Id"], "SenderFault": False, "Code": "Internal"}
            return 200, json.loads(request.forward(fields)[1]) | {"Failed": [failed]}

        self.mailroom("declare", self.orders)
        self.through(flaky)
        payloads = sorted(f"m{n}" for n in range(25))
        self.mailroom("send", self.orders, "--lines", data="\n".join(payloads).encode())
        self.assertEqual(sorted(got["payload"] for got in self.take(25)), payloads)
        queue = sqs.get_queue_url(QueueName=self.orders)["QueueUrl"]
        left = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]
        self.assertEqual({n for name, n in left.items() if "NumberOf" in name}, {"0"})

    def test_a_process_that_may_create_nothing(self) -> None:
        def restricted(request: Request) -> Reply | None:
            writes = request.action.startswith(("Create", "Set", "Tag", "Untag"))
            if writes or re.match(b"Action=(Create|Subscribe)", request.body):
                return error("AccessDenied", status=403)
            return None

        self.mailroom("declare", self.orders, "--group=g")
        self.through(restricted)
        self.refused("has no queue.*sqs:CreateQueue", "send", self.orders + "-other", "x")
        self.mailroom("send", self.orders, "x")
        self.work("exit 65", "--group=g", "--idle=2s")

        polls = itertools.count()
        self.through(
            lambda r: (200, {}) if r.action == "ReceiveMessage" and not next(polls) else None
        )
        self.assertIn("exit status 65", self.mailroom("dlq", "list", self.orders))

    def test_what_a_dead_watcher_left_is_removed(self) -> None:
        self.mailroom("declare", self.orders)
        self.through(lambda r: error("AccessDenied") if r.action == "DeleteQueue" else None)
        self.run_command("listen", self.orders, "--idle=100ms")

        def watchers() -> list[str]:
            urls = sqs.list_queues(QueueNamePrefix="mailroom-tmp-").get("QueueUrls", [])
            return [u for u in urls if self.orders in str(sqs.list_queue_tags(QueueUrl=u))]

        (left,) = watchers()
        sqs.tag_queue(QueueUrl=left, Tags={"mailroom-expires-at": str(int(time.time()))})
        self.through()
        self.work("true", "--idle=1s")
        self.assertEqual(watchers(), [])


if __name__ == "__main__":
    unittest.main()
