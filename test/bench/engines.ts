import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "./measure.ts";
import type { Workload } from "./workloads.ts";

/** One run of a workload. Whatever it saves goes to `output`, inside `scratch`. */
export interface Trial {
  readonly workload: Workload;
  readonly input: string;
  readonly output: string;
  readonly scratch: string;
}

export interface Engine {
  readonly name: string;
  readonly title: string;
  /** Unset, it runs every workload. */
  readonly runs?: (workload: Workload) => boolean;
  /** Installs and compiles what it needs, and returns the versions in use. */
  readonly prepare: () => string[];
  readonly command: (trial: Trial) => Command;
}

const SPARK_VERSION = "4.1.4";
const LITHOPS_VERSION = "3.9.0";
const PEERS = "test/bench/peers";
const SPARK_JAR = ".bench/build/spark-workloads.jar";

/** `flintwork run` on one of the programs in `test/bench/programs`. */
export function flintworkRun(program: string, scratch: string, options: readonly string[] = []): Command {
  const run = ["dist/cli.mjs", "run", `test/bench/programs/${program}.ts`, "--master", "local[2]", "--json"];
  return { argv: [process.execPath, ...run, ...options], env: { FLINTWORK_HOME: `${scratch}/home` } };
}

export function flintworkEngine(options: readonly string[] = []): Engine {
  return {
    name: "flintwork",
    title: "Flintwork",
    prepare: () => [`Flintwork ${JSON.parse(readFileSync("package.json", "utf8")).version}`],
    command: ({ workload, input, output, scratch }) => {
      const args = [`input=${input}`, `output=${output}`, `size=${workload.size}`].flatMap((arg) => ["--arg", arg]);
      return flintworkRun(workload.name, scratch, [...args, ...options]);
    },
  };
}

export const PLAIN_NODE: Engine = {
  name: "node",
  title: "Plain Node",
  runs: (workload) => workload.generate !== undefined,
  prepare: () => [],
  command: (trial) => ({ argv: [process.execPath, ".bench/build/plain-node.js", ...peerArguments(trial)] }),
};

export const ENGINES: readonly Engine[] = [
  flintworkEngine(),
  {
    name: "spark",
    title: "JVM Spark",
    prepare: () => {
      const versions = installSpark();
      run(
        "javac",
        "-proc:none",
        "-cp",
        `${sparkHome()}/jars/*`,
        "-d",
        ".bench/build/classes",
        `${PEERS}/SparkWorkloads.java`,
      );
      run("jar", "--create", "--file", SPARK_JAR, "-C", ".bench/build/classes", ".");
      return versions;
    },
    command: (trial) => sparkSubmit(["--class", "SparkWorkloads", SPARK_JAR], trial),
  },
  {
    name: "pyspark",
    title: "PySpark",
    prepare: () => [...installSpark(), run(python("spark"), "--version")],
    command: (trial) => sparkSubmit([`${PEERS}/pyspark_workloads.py`], trial),
  },
  {
    name: "lithops",
    title: "Lithops",
    runs: (workload) => workload.generate === undefined,
    prepare: () => {
      install("lithops", `lithops==${LITHOPS_VERSION}`);
      return [run(python("lithops"), "--version"), `Lithops ${LITHOPS_VERSION}`];
    },
    command: (trial) => ({
      argv: [python("lithops"), `${PEERS}/lithops_workloads.py`, ...peerArguments(trial)],
      env: { HOME: resolve(".bench/lithops"), TMPDIR: trial.scratch },
    }),
  },
  PLAIN_NODE,
];

function peerArguments({ workload, input, output }: Trial): string[] {
  return [workload.name, input, output, String(workload.size)];
}

function sparkSubmit(application: readonly string[], trial: Trial): Command {
  return sparkCommand([...application, ...peerArguments(trial)], trial.scratch);
}

export function sparkCommand(application: readonly string[], scratch: string): Command {
  const home = sparkHome();
  const conf = Object.entries({
    "spark.master": "local[2]",
    "spark.driver.memory": "2g",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": false,
    "spark.log.level": "WARN",
    "spark.local.dir": scratch,
  }).flatMap(([key, value]) => ["--conf", `${key}=${value}`]);
  return {
    argv: [`${home}/bin/spark-submit`, ...conf, ...application],
    env: { SPARK_HOME: home, SPARK_LOCAL_IP: "127.0.0.1", PYSPARK_PYTHON: python("spark") },
  };
}

export function sparkHome(): string {
  return run(python("spark"), "-c", "import sysconfig; print(sysconfig.get_path('purelib') + '/pyspark')");
}

export function installSpark(): string[] {
  const [java = ""] = run("java", "--version").split("\n");
  install("spark", `pyspark==${SPARK_VERSION}`);
  return [`Spark ${SPARK_VERSION}`, java];
}

export function install(environment: string, ...requirements: string[]): void {
  if (!existsSync(python(environment))) {
    console.error(`Installing ${requirements.join(" and ")} in .venv/${environment}`);
    run("python3", "-m", "venv", `.venv/${environment}`);
  }
  run(python(environment), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", ...requirements);
}

export function python(environment: string): string {
  return resolve(`.venv/${environment}/bin/python`);
}

function run(program: string, ...args: string[]): string {
  return execFileSync(program, args, { encoding: "utf8", stdio: "pipe" }).trim();
}
