// The driver for graphile-worker.

import { Logger, makeWorkerUtils, runTaskList } from "graphile-worker";
import { Pool } from "pg";
import * as harness from "./harness.js";
import { countRows, fillPool } from "./postgres.js";

const identifier = "bench";
const connections = 10;

const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});

await harness.main(async (connectionString) => {
  const pgPool = new Pool({ connectionString, max: connections });
  const query = (sql: string) => pgPool.query(sql);
  const utils = await makeWorkerUtils({ pgPool, logger });
  await utils.migrate();
  await fillPool(query, connections);
  const worker = {
    concurrentJobs: 24,
    localQueue: { size: 2000 },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0,
  };
  const unfinished = () => countRows(query, "graphile_worker._private_jobs");

  return {
    send: (number) => utils.addJob(identifier, harness.orderOf(number)),
    sendBulk: (numbers) =>
      utils.addJobs(numbers.map((number) => ({ identifier, payload: harness.orderOf(number) }))),
    async listen(count, handle) {
      await harness.countdown(count, (tick) => {
        const task = (payload: unknown): void => {
          handle(harness.numberOfOrder(payload as harness.Order));
          tick();
        };
        return runTaskList({ logger, preset: { worker } }, { [identifier]: task }, pgPool).promise;
      });
      await harness.pollUntilNone(unfinished);
    },
    unfinished,
    version: harness.packageVersion("graphile-worker"),
  };
});
