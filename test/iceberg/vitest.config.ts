// `npm run test:iceberg`, which needs Java 17, Maven and Python, and so is not part of `npm test`.
import base from "../../vitest.config.ts";

const timeouts = { testTimeout: 300_000, hookTimeout: 900_000 };

export default {
  ...base,
  test: { ...base.test, ...timeouts, include: ["test/iceberg/*.peers.ts"], globalSetup: "test/iceberg/setup.ts" },
};
