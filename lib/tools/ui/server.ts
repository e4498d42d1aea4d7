import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage } from "node:http";
import { createRequire } from "node:module";
import type { AddressInfo } from "node:net";
import { messageOf, UsageError } from "../../core/errors.ts";
import { checkRunId } from "../../core/protocol/runs.ts";
import { Recent } from "../../core/recent.ts";
import { DEFAULT_PRICES, type Prices } from "../history/cost.ts";
import type { RunList } from "./api.ts";
import { plainError, stageDetail } from "./rows.ts";
import type { UiSource } from "./source.ts";
import { type ReportContext, WatchedRun } from "./watched-run.ts";

export interface UiOptions {
  /** @default any free port */
  readonly port?: number;
  /** The master's URL, to show. */
  readonly master?: string;
  /** Where local runs are kept, to show. */
  readonly folder?: string;
  readonly prices?: Prices;
  /** The runs were not on AWS, so their cost is an estimate. @default true */
  readonly estimate?: boolean;
}

export interface Ui {
  readonly url: string;
  close(): Promise<void>;
}

interface Reply {
  readonly status: number;
  readonly type: string;
  readonly body: string | Uint8Array;
}

const MAX_WATCHED_RUNS = 8;

const ASSETS = new Map([
  ["/", { file: "index.html", type: "text/html; charset=utf-8" }],
  ["/main.js", { file: "main.js", type: "text/javascript; charset=utf-8" }],
  ["/main.css", { file: "main.css", type: "text/css; charset=utf-8" }],
  ["/icon.svg", { file: "icon.svg", type: "image/svg+xml" }],
]);

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
};

/** Serves the page and its data on loopback, to those who have the token in its address. */
export async function startUi(source: UiSource, options: UiOptions = {}): Promise<Ui> {
  const { port = 0, master = "local", folder, prices = DEFAULT_PRICES, estimate = true } = options;
  const token = randomBytes(24).toString("base64url");
  const routes = new Routes(source, { master, folder, prices, estimate }, token);
  const server = createServer(async (request, response) => {
    const { status, type, body } = await routes
      .answer(request)
      .catch((error) => refusal(error instanceof UsageError ? 400 : 500, messageOf(error)));
    response.writeHead(status, { ...HEADERS, "content-type": type }).end(body);
  });
  await once(server.listen(port, "127.0.0.1"), "listening").catch((error: NodeJS.ErrnoException) => {
    throw error.code === "EADDRINUSE" ? new UsageError(`Port ${port} is in use. Choose another with --port.`) : error;
  });
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token}`,
    async close(): Promise<void> {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

class Routes {
  readonly #watched = new Recent<WatchedRun>(MAX_WATCHED_RUNS);

  constructor(
    private readonly source: UiSource,
    private readonly setting: ReportContext,
    private readonly token: string,
  ) {}

  async answer(request: IncomingMessage): Promise<Reply> {
    if (!isFromOwnPage(request)) return refusal(403, "Only Flintwork's own page may ask for this.");
    const { pathname, searchParams } = new URL(request.url ?? "/", "http://127.0.0.1");
    const [, runId, part = ""] = /^\/api\/runs\/([^/]+)(?:\/(cancel|logs|outcome|stage))?$/.exec(pathname) ?? [];
    if (request.method !== (part === "cancel" ? "POST" : "GET")) return refusal(405, "Wrong method.");

    const asset = ASSETS.get(pathname);
    if (asset) {
      const body = await readFile(createRequire(import.meta.url).resolve(`#page/${asset.file}`));
      return { status: 200, type: asset.type, body };
    }
    if (!hasToken(request, this.token)) {
      return refusal(403, 'Open the address that "flintwork ui" printed, with its token. It is new at each start.');
    }
    if (pathname === "/api/runs") return json(await this.#list(searchParams.has("afresh")));
    if (pathname === "/api/bookmarks") return json(await this.source.bookmarks.list());
    if (runId === undefined) return refusal(404, "There is no such page.");
    const run = await this.#watch(runId);
    if (!run) return refusal(404, `There is no run ${runId} on ${this.setting.master}.`);
    if (part === "cancel") {
      await this.source.cancel(runId);
      return json({});
    }

    await run.refresh();
    const param = (name: string): string => searchParams.get(name) ?? "";
    const whole = (name: string): number | undefined => (/^\d+$/.test(param(name)) ? Number(param(name)) : undefined);
    if (part === "logs") return json(await run.logs(param("from"), param("text"), whole("start"), whole("count")));
    if (part === "outcome") return json(await run.outcome());
    if (part === "") return json(await run.report(param("since"), this.setting));
    const stage = run.view.stages.get(Number(param("id")));
    return stage ? json(stageDetail(run.view, stage, run.until(Date.now()))) : refusal(404, "There is no such stage.");
  }

  async #list(afresh: boolean): Promise<RunList> {
    const { master, folder } = this.setting;
    const runs = (await this.source.list(afresh)).map((run) => ({ ...run, error: run.error && plainError(run.error) }));
    return { master, folder, runs, now: Date.now() };
  }

  async #watch(runId: string): Promise<WatchedRun | undefined> {
    checkRunId(runId);
    const summary = await this.source.summary(runId);
    if (!summary) return undefined;
    // Once a run has been deleted, another may take its id.
    const run = this.#watched.get(`${runId}/${summary.submittedAt}`, () => new WatchedRun(this.source, summary));
    run.summary = summary;
    return run;
  }
}

/**
 * `Host` stops a site that points its own name at 127.0.0.1, and `Origin` one that sends requests from its page.
 * Any port is accepted, so that the page works through an SSH tunnel.
 */
function isFromOwnPage({ headers: { host = "", origin }, method }: IncomingMessage): boolean {
  if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/i.test(host)) return false;
  return origin === undefined ? method === "GET" : origin === `http://${host}`;
}

/** Not a cookie, which the browser would also send to any other server on this machine. */
function hasToken({ headers: { authorization = "" } }: IncomingMessage, token: string): boolean {
  const [given, wanted] = [Buffer.from(authorization), Buffer.from(`Bearer ${token}`)];
  return given.length === wanted.length && timingSafeEqual(given, wanted);
}

function json(value: unknown, status = 200): Reply {
  return { status, type: "application/json", body: JSON.stringify(value) };
}

function refusal(status: number, message: string): Reply {
  return json({ message }, status);
}
