import { tmpdir } from "node:os";
import type { LikelyPackage } from "../../core/require-package.ts";
import { type Shipment, shipmentOf } from "../../core/shipment.ts";
import type { RunReader } from "../../state/run-store.ts";
import { ProcessSandboxes } from "./process-sandboxes.ts";
import { type Sandbox, SandboxDiedError, type SandboxFactory, type SandboxHost } from "./sandbox.ts";
import { checkInPlace, ShippedFiles } from "./shipped-files.ts";
import { ThreadSandboxes } from "./thread-sandboxes.ts";
import { setsTimeZone } from "./time-zone.ts";

/** A run's program, and the folder that its paths start from if it has a shipment. */
export type PlacedProgram = Awaited<ReturnType<RunReader["program"]>> & {
  readonly shipped?: { readonly shipment: Shipment; readonly cwd: string };
};

/** Gives a program the sandbox that it needs: a thread, unless it has shipped packages or its own time zone. */
export class Sandboxes {
  private readonly threads = new ThreadSandboxes();
  private readonly processes = new ProcessSandboxes();
  private readonly files: ShippedFiles;
  private lastWasThread = true;

  /** `scratchFolder` is asked once, when a program first has archives to unpack. */
  constructor(scratchFolder: () => string = tmpdir) {
    this.files = new ShippedFiles(scratchFolder);
  }

  readonly create: SandboxFactory = (outer, heapMb) => {
    const closed = new AbortController();
    const host: SandboxHost = { ...outer, run: { ...outer.run, program: () => placed } };
    // Started on a guess, so that it loads while the program is fetched.
    let inner = this.lastWasThread ? this.threads.create(host, heapMb) : undefined;
    const placed = this.place(outer, closed.signal);
    const chosen = placed.then(({ code, shipped }) => {
      closed.signal.throwIfAborted();
      this.lastWasThread = Object.keys(shipped?.shipment.packages ?? {}).length === 0 && !setsTimeZone(code);
      if (this.lastWasThread && inner) return inner;
      inner?.close();
      inner = (this.lastWasThread ? this.threads : this.processes).create(host, heapMb);
      return inner;
    });
    const ready = new Promise<Sandbox>((resolve, reject) => {
      chosen.then(resolve, reject);
      closed.signal.addEventListener("abort", () => reject(closed.signal.reason));
    });
    // Avoids an unhandled rejection. Each call below reports the error.
    ready.catch(() => {});
    return {
      turn: (request) => ready.then((sandbox) => sandbox.turn(request)),
      runStep: (request) => ready.then((sandbox) => sandbox.runStep(request)),
      runTask: (request) => ready.then((sandbox) => sandbox.runTask(request)),
      interrupt: (...args) => void ready.then((sandbox) => sandbox.interrupt(...args)).catch(() => {}),
      close: () => {
        closed.abort(new SandboxDiedError("it was stopped", "closed"));
        inner?.close();
      },
    };
  };

  prewarm(count: number, heapMb: number, likely?: LikelyPackage): void {
    this.lastWasThread = !likely;
    if (likely) this.processes.prewarm(count, heapMb, likely);
    else this.threads.prewarm(count, heapMb);
  }

  async close(): Promise<void> {
    await Promise.all([this.threads.close(), this.processes.close()]);
  }

  private async place({ run, blobs }: SandboxHost, closed: AbortSignal): Promise<PlacedProgram> {
    const program = await run.program();
    const shipment = shipmentOf(program.code);
    if (!shipment) return program;
    if (shipment.type === "archived") {
      return { ...program, shipped: { shipment, cwd: await this.files.open(shipment, blobs, closed) } };
    }
    const { cwd = process.cwd() } = program.spec;
    checkInPlace(shipment, cwd);
    return { ...program, shipped: { shipment, cwd } };
  }
}
