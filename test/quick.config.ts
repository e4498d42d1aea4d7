import { defineConfig } from "vitest/config";
import all from "../vitest.config.ts";

/** Something of every layer, in under a minute on two cores. Long random and end-to-end tests are left to `npm test`. */
const QUICK = [
  "core/*",
  "state/*",
  "data/{codec/extra-properties,hive-partitions,formats/{json-source,parquet}}",
  "data/tables/{list-input,named-files}",
  "api/rdd/{context,misuse}",
  "api/sql/planner",
  "engine/driver/{ending,retry,stages}",
  "engine/scheduler/{executors,failures,offers}",
  "engine/{replay/{once,replay},triggers/*}",
  "tools/{cli/*,history/run-view}",
  "project/{imports,older-saves}",
  "simulation/{busy,look-back}",
  "e2e/client",
];

export default defineConfig({ ...all, test: { ...all.test, include: QUICK.map((name) => `test/${name}.test.ts`) } });
