// The driver for rate-limiter-flexible. With no insurance limiter, only Redis decides.

import { Redis } from "ioredis";
import { RateLimiterRedis } from "rate-limiter-flexible";
import { mainOfService, packageVersion } from "./harness.js";

const keys = 1000;

await mainOfService(async (url, step) => {
  const storeClient = new Redis(url, {
    lazyConnect: true,
    enableOfflineQueue: false,
    enableAutoPipelining: step !== "limit-1",
  });
  await storeClient.connect();
  const limiter = new RateLimiterRedis({ storeClient, points: 10_000, duration: 3600 });

  return {
    call: (number) => limiter.consume(number % keys),
    version: `${packageVersion("rate-limiter-flexible")}, ioredis ${packageVersion("ioredis")}`,
  };
});
