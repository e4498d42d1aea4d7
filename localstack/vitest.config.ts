import { defineConfig } from "vitest/config";
import base from "../vitest.config.ts";

export default defineConfig({
  resolve: base.resolve,
  test: {
    include: ["localstack/*.test.ts"],
    globalSetup: "localstack/setup.ts",
    fileParallelism: false,
    reporters: "verbose",
    testTimeout: 300_000,
    hookTimeout: 600_000,
    expect: { poll: { timeout: 120_000 } },
  },
});
