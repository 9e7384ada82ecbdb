// The driver for plainjob.

import Database from "better-sqlite3";
import { better, defineQueue, defineWorker, JobStatus } from "plainjob";
import { main, numberOf, packageVersion, payloadOf } from "./harness.js";

const type = "bench";
const ignore = (): void => {};
const logger = { debug: ignore, info: ignore, warn: console.warn, error: console.error };

await main((url) => {
  const db = new Database(url.slice("sqlite:".length));
  // The payloads are JSON already.
  const queue = defineQueue({ connection: better(db), logger, serializer: String });
  // After defineQueue, which lowers it to NORMAL.
  db.pragma("synchronous = FULL");
  const sqlite = db.prepare("select sqlite_version()").pluck().get() as string;

  return {
    send: (number) => queue.add(type, payloadOf(number)),
    sendBulk: (numbers) => queue.addMany(type, numbers.map(payloadOf)),
    listen(count, handle) {
      let left = count;
      const worker = defineWorker(type, (job) => handle(numberOf(job.data)), {
        queue,
        logger,
        pollIntervall: 1,
        onCompleted() {
          if (--left === 0) void worker.stop();
        },
      });
      return worker.start();
    },
    unfinished: () => queue.countJobs() - queue.countJobs({ status: JobStatus.Done }),
    version: `${packageVersion("plainjob")}, SQLite ${sqlite}`,
  };
});
