// The driver for BullMQ.

import { Queue, Worker } from "bullmq";
import { countdown, main, numberOfOrder, type Order, orderOf, packageVersion } from "./harness.js";

const name = "bench";

await main(async (url) => {
  const connection = { url };
  const defaultJobOptions = { removeOnComplete: true };
  const queue = new Queue<Order>(name, { connection, defaultJobOptions });
  await queue.waitUntilReady();

  return {
    send: (number) => queue.add(name, orderOf(number)),
    sendBulk: (numbers) => queue.addBulk(numbers.map((n) => ({ name, data: orderOf(n) }))),
    listen: (count, handle) =>
      countdown(count, (tick) => {
        new Worker<Order>(name, (job) => Promise.resolve(void handle(numberOfOrder(job.data))), {
          connection,
          concurrency: 100,
        }).on("completed", tick);
      }),
    unfinished: () => queue.getJobCountByTypes("waiting", "active", "delayed", "failed"),
    version: `${packageVersion("bullmq")}, ioredis ${packageVersion("ioredis")}`,
  };
});
