// The driver for pg-boss.

import { PgBoss } from "pg-boss";
import * as harness from "./harness.js";
import { countRows, fillPool } from "./postgres.js";

const name = "bench";
const connections = 10;

await harness.main(async (connectionString, step) => {
  const boss = new PgBoss({ connectionString, max: connections, useListenNotify: true });
  boss.on("error", console.error);
  await boss.start();
  // Notifying halves the rate of concurrent sends.
  await boss.createQueue(name, { notify: step === "latency" });
  const query = (sql: string) => boss.getDb().executeSql(sql);
  await fillPool(query, connections);
  const options = {
    batchSize: 2000,
    localConcurrency: 2,
    burstWhenBatchFull: true,
    pollingIntervalSeconds: 0.5,
    notifyPollingIntervalSeconds: 0.5,
  };
  const unfinished = () => countRows(query, "pgboss.job where state <> 'completed'");

  return {
    send: (number) => boss.send(name, harness.orderOf(number)),
    sendBulk: (numbers) => boss.insert(name, numbers.map((n) => ({ data: harness.orderOf(n) }))),
    async listen(count, handle) {
      await harness.countdown(count, (tick) =>
        boss.work<harness.Order>(name, options, (jobs) => {
          for (const job of jobs) {
            handle(harness.numberOfOrder(job.data));
            tick();
          }
          return Promise.resolve();
        }),
      );
      await harness.pollUntilNone(unfinished);
    },
    unfinished,
    version: harness.packageVersion("pg-boss"),
  };
});
