// The driver for amqplib.

import { connect } from "amqplib";
import { countdown, main, numberOf, packageVersion, payloadOf } from "./harness.js";

const name = "bench";
const prefetch = 2000;
const acksAtOnce = 500;

await main(async (url, step) => {
  const open = () => connect(url, { noDelay: true });
  const sender = await (await open()).createConfirmChannel();
  const consumer = await (await open()).createChannel();
  const declare = async (channel: typeof consumer) =>
    (await channel.assertQueue(name, { arguments: { "x-queue-type": "quorum" } })).messageCount;
  await declare(sender);
  await consumer.prefetch(prefetch);

  const sendBulk = (numbers: number[]) => {
    for (const number of numbers) {
      sender.sendToQueue(name, Buffer.from(payloadOf(number)), { persistent: true });
    }
    return sender.waitForConfirms();
  };

  return {
    send: (number) => sendBulk([number]),
    sendBulk,
    async listen(count, handle) {
      let left = count;
      await countdown(count, (tick) =>
        consumer.consume(name, (message) => {
          if (!message) throw new Error("the broker cancelled the consumer");
          handle(numberOf(message.content.toString()));
          if (--left % acksAtOnce === 0 || step === "latency") consumer.ack(message, true);
          tick();
        }),
      );
      // AMQP confirms no acknowledgement, so a round trip to the queue stands in.
      await declare(consumer);
    },
    async unfinished() {
      await consumer.close(); // Gives back what was not acknowledged.
      return declare(sender);
    },
    version: packageVersion("amqplib"),
  };
});
