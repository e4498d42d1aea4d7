import type * as Api from "@duckdb/node-api";
import { messageOf, PermanentError, UsageError } from "../../core/errors.ts";
import { requirePackage } from "../../core/require-package.ts";
import { type Column, quoteText } from "./sql-text.ts";
import { replaceTextReader } from "./text-vectors.ts";

const OPTIONS: Readonly<Record<string, string>> = {
  autoinstall_known_extensions: "false",
  autoload_known_extensions: "false",
  allow_community_extensions: "false",
  // Scratch files reuse their names, and a cache would outlive the task whose memory it takes.
  enable_external_file_cache: "false",
  temp_directory: "",
  threads: "1",
  // A query busy-waits for these threads, and so takes the core that they need. Its files are local anyway.
  async_threads: "0",
};

/** Errors that may be transient, so that another attempt is worthwhile. */
const PASSING = /^(IO|Out of Memory|INTERRUPT|FATAL|INTERNAL) Error/i;

/** Starting a database costs more than a small task does, so each is used again, by one caller at a time. */
const idle: { readonly instance: Api.DuckDBInstance; readonly kind: string }[] = [];
const MAX_IDLE = 8;

let prepared: typeof Api | undefined;

const settings = new WeakMap<Api.DuckDBInstance, typeof OPTIONS>();

export function duckdbApi(): typeof Api {
  try {
    const api: typeof Api = requirePackage("@duckdb/node-api");
    if (api !== prepared) replaceTextReader(api);
    prepared = api;
    return api;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "MODULE_NOT_FOUND") throw error;
    throw new UsageError("flintwork/sql needs DuckDB. Install it: npm install --save-exact @duckdb/node-api@2.0.0-r.1");
  }
}

/** A database that holds nothing, and a connection to it. Whatever it creates must be temporary. */
export class DuckDb {
  /** Set to false by anything that leaves the database unfit for the next caller. */
  isReusable = true;
  onClose: (() => void) | undefined;
  /** How many of its calls are under way. */
  running = 0;
  #timeZone = "UTC";

  private constructor(
    readonly instance: Api.DuckDBInstance,
    private readonly kind: string,
    readonly connection: Api.DuckDBConnection,
  ) {}

  /** A database of some `kind` may keep what its callers create, as it goes only to those who ask for that kind. */
  static async open(kind = ""): Promise<DuckDb> {
    const at = idle.findLastIndex((each) => each.kind === kind);
    const used = at === -1 ? undefined : idle.splice(at, 1)[0]?.instance;
    const instance = used ?? (await duckdbApi().DuckDBInstance.create(":memory:", OPTIONS));
    const db = new DuckDb(instance, kind, await instance.connect());
    if (!used) await db.run("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'");
    return db;
  }

  static async use<T>(work: (db: DuckDb) => Promise<T>, opening = DuckDb.open()): Promise<T> {
    const db = await opening;
    try {
      return await work(db);
    } finally {
      db.close();
    }
  }

  /** Changes the settings that differ, which outlast the connection. */
  async configure(wanted: Readonly<Record<string, string>>): Promise<void> {
    const current = settings.get(this.instance) ?? OPTIONS;
    const changes = Object.entries(wanted).filter(([name, value]) => current[name] !== value);
    if (changes.length > 0)
      await this.run(changes.map(([name, value]) => `SET ${name} = ${quoteText(value)}`).join("; "));
    settings.set(this.instance, { ...current, ...wanted });
  }

  get timeZone(): string {
    return this.#timeZone;
  }

  /** It ends with the connection. */
  async setTimeZone(zone: string): Promise<void> {
    if (zone !== this.#timeZone) await this.run(`SET SESSION TimeZone = ${quoteText(zone)}`);
    this.#timeZone = zone;
  }

  async run(sql: string): Promise<void> {
    await this.guard(this.connection.run(sql));
  }

  async rows<Row extends unknown[]>(sql: string): Promise<Row[]> {
    return (await this.guard(this.connection.runAndReadAll(sql))).getRowsJS() as Row[];
  }

  async describe(query: string): Promise<Column[]> {
    return (await this.rows<[string, string]>(`DESCRIBE ${query}`)).map(([name, type]) => ({ name, type }));
  }

  /** Plans a query without running it, and gives how each column is laid out, which a type's name may hide. */
  async layouts(query: string): Promise<string[]> {
    return (await this.columnTypes(query)).map(String);
  }

  async columnTypes(query: string): Promise<Api.DuckDBType[]> {
    const statement = await this.guard(this.connection.prepare(query));
    try {
      return Array.from({ length: statement.columnCount }, (_, index) => statement.columnType(index));
    } finally {
      statement.destroySync();
    }
  }

  async guard<T>(call: Promise<T>): Promise<T> {
    this.running++;
    try {
      return await call;
    } catch (error) {
      const message = messageOf(error).replace(/^Failed to [\w ]+: /, "");
      if (!PASSING.test(message)) throw new PermanentError(message);
      this.isReusable = false;
      throw new Error(message);
    } finally {
      this.running--;
    }
  }

  close(): void {
    this.onClose?.();
    this.connection.closeSync();
    if (this.isReusable) idle.push({ instance: this.instance, kind: this.kind });
    else this.instance.closeSync();
    if (idle.length > MAX_IDLE) idle.shift()?.instance.closeSync();
  }
}
