import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { JAR, PYTHON } from "./install.ts";

/** Spark and PyIceberg in one process, which ends when its input does. Its table `db.NAME` is the folder `path(NAME)`. */
export class Peers {
  readonly folder = mkdtempSync(join(tmpdir(), "flintwork-iceberg-"));
  private readonly process = spawn(PYTHON, ["test/iceberg/peers.py", JAR, this.folder]);
  private readonly replies = createInterface(this.process.stdout)[Symbol.asyncIterator]();
  private log = "";

  constructor() {
    this.process.stderr.on("data", (chunk) => {
      this.log += chunk;
    });
  }

  path(table: string) {
    return join(this.folder, "db", table);
  }

  /** Calls a function of peers.py. */
  async call(name: string, ...args: unknown[]) {
    this.process.stdin.write(`${JSON.stringify([name, ...args])}\n`);
    const { value: line } = await this.replies.next();
    const { value, error } = line ? JSON.parse(line) : { error: this.log };
    if (error !== undefined) throw new Error(`${name} ${JSON.stringify(args)}: ${error}`);
    return value;
  }

  /** Runs Spark's statements, in which `$t` is the table. */
  sql(table: string, script: string) {
    return this.call("sql", script.replaceAll("$t", `db.${table}`).split(";"));
  }

  async close() {
    this.process.stdin.end();
    if (this.process.exitCode === null) await once(this.process, "exit");
    rmSync(this.folder, { recursive: true, force: true });
  }
}
