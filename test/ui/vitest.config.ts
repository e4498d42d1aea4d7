// `npm run test:ui`, which needs Chromium, and so is not part of `npm test`.
import base from "../../vitest.config.ts";

export default {
  ...base,
  test: {
    ...base.test,
    include: ["test/ui/*.browser.ts"],
    fileParallelism: false,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 30_000 } },
  },
};
