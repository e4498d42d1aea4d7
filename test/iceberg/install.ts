import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { install, python } from "../bench/engines.ts";

const RUNTIME = ["org.apache.iceberg", "iceberg-spark-runtime-4.1_2.13", "1.12.0"];

export const PYTHON = python("iceberg");
export const JAR = resolve(`.venv/iceberg/${RUNTIME[1]}-${RUNTIME[2]}.jar`);

export function installPyIceberg(): void {
  install("iceberg", "pyiceberg[pyarrow,pyiceberg-core,snappy,glue]==0.12.0");
}

export function installSpark(): void {
  install("iceberg", "pyspark==4.1.4");
  installRuntime();
}

/** Iceberg's library for Spark. */
export function installRuntime(): void {
  const copy = ["--quiet", "dependency:copy", `-Dartifact=${RUNTIME.join(":")}`, "-DoutputDirectory=.venv/iceberg"];
  if (!existsSync(JAR)) execFileSync("mvn", copy, { stdio: "inherit" });
}
