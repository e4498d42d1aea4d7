// `npm run test:package`, which needs git and the npm registry, and so is not part of `npm test`.
import base from "../../vitest.config.ts";

export default {
  test: {
    ...base.test,
    include: ["test/package/*.installed.ts"],
    reporters: "verbose",
    testTimeout: 600_000,
    hookTimeout: 900_000,
  },
};
