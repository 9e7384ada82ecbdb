// The driver for BullMQ's wait for a job's result.

import assert from "node:assert/strict";
import { Queue, QueueEvents, Worker } from "bullmq";
import { mainOfService, numberOfOrder, type Order, orderOf, packageVersion } from "./harness.js";

const name = "bench";

await mainOfService(async (url) => {
  const connection = { url };
  // The wait fails if its job has been removed before it looks, so the latest ones stay.
  const defaultJobOptions = { removeOnComplete: 1000 };
  const queue = new Queue<Order, Order>(name, { connection, defaultJobOptions });
  const events = new QueueEvents(name, { connection, lastEventId: "0" });
  const worker = new Worker<Order, Order>(name, (job) => Promise.resolve(job.data), {
    connection,
    concurrency: 100,
  });
  queue.setMaxListeners(0);
  await Promise.all([queue, events, worker].map((part) => part.waitUntilReady()));

  return {
    async call(number) {
      const job = await queue.add(name, orderOf(number));
      assert.equal(numberOfOrder(await job.waitUntilFinished(events)), number);
    },
    version: `${packageVersion("bullmq")}, ioredis ${packageVersion("ioredis")}`,
  };
});
