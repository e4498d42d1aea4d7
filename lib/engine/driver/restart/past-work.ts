import { known } from "../../../core/known.ts";
import type { CarriedOnce, CarriedWork } from "../../../core/protocol/carried-work.ts";
import type { HistoryEvent } from "../../../core/protocol/facts.ts";
import type { Outcome, RequestId } from "../../../core/protocol/runs.ts";
import type { Transfer } from "../../../core/protocol/transfers.ts";

/** The names of all of engine 1's own steps. It recorded `sc.once` the same way, so any other name is an `sc.once`. */
const STEPS_OF_ENGINE_1 = /^((find|list) input|(check|stage|publish) output|(read CSV header|scan CSV))$/;

/** Positions count the outcomes that the program had been given. */
export interface PastOnce extends Omit<CarriedOnce, "result"> {
  result?: Outcome["result"];
  position?: number;
}

/** A save, from the turn in which it chose its staging folder. */
export interface PastSave {
  readonly staging: string;
  /** The position of the outcome that it began with, and those of its jobs' outcomes. */
  readonly beganAt: number;
  readonly jobPositions: number[];
  /** The program had heard only from `sc.once` and from saves that finished. */
  readonly followsNoResult: boolean;
  callSite: string;
  isAlone: boolean;
  sharesTasks: boolean;
  /** How things stood with bookmarks when it began to publish, and `"changed"` if one was read after that. */
  batch?: "none" | "empty" | "held" | "changed";
  /** Its latest turn asked for more publishing. */
  isPublishing: boolean;
  /** The position of its latest outcome. */
  lastAt: number;
  transfer?: Extract<Transfer, { type: "save" }>;
}

/** Follows a run's history turn by turn. What a turn asks for belongs to the save, if any, whose outcome it was given. */
export class PastWork {
  readonly onces: PastOnce[] = [];
  readonly saves: PastSave[] = [];
  readonly batches: CarriedWork["batches"][number][] = [];
  private readonly pending = new Map<string, { readonly once?: PastOnce; readonly save?: PastSave | undefined }>();
  private readonly cached = new Set<number>();
  private position = -1;
  /** Of the turn being read. */
  private save: PastSave | undefined;
  private isAlone = true;
  private hasRunOtherJob = false;
  private isKeptOnce = false;

  constructor(
    private readonly engine: number,
    history: readonly HistoryEvent[],
  ) {
    for (const event of history.slice(history.findLastIndex(({ type }) => type === "RunRestarted") + 1))
      this.read(event);
  }

  private read(event: HistoryEvent): void {
    switch (event.type) {
      case "TurnEnded":
        this.beginTurn(event.settled);
        break;
      case "TemporaryDeclared":
        this.beginSave(event.folder);
        break;
      case "JobStarted":
        this.pending.set(`job ${event.job.id}`, { save: this.save });
        for (const { id, persisted } of event.rdds) if (persisted) this.cached.add(id);
        if (!this.save) this.hasRunOtherJob = true;
        else this.save.callSite = event.job.callSite;
        if (this.save && (event.job.measured || event.job.stageIds.length > 1 || this.cached.size > 0))
          this.save.sharesTasks = true;
        break;
      case "WorkKept":
        this.isKeptOnce = event.kept.type === "step";
        break;
      case "BackgroundStepRequested":
        this.askOnce(event.stepId, event.name);
        break;
      case "StepEnded": {
        const once = known(this.pending.get(`step ${event.stepId}`)?.once);
        once.result = event.error ? { error: event.error } : { value: known(event.value) };
        break;
      }
      case "StepDelayed":
        this.pending.set(`step ${event.stepId}`, { save: this.save });
        break;
      case "StepRequested":
        // One that was delayed belongs to an earlier turn.
        if (!this.pending.has(`step ${event.stepId}`)) this.askStep(event);
        break;
      case "Transferred":
        this.noteTransfer(event.transfer);
        break;
      case "BatchHeld":
        this.noteBatch();
        break;
    }
  }

  private beginTurn(settled: RequestId | undefined): void {
    if (!settled) return;
    const name = `${settled.type} ${settled.id}`;
    const { once, save } = this.pending.get(name) ?? {};
    this.pending.delete(name);
    this.position++;
    this.isAlone = this.pending.size === 0;
    this.save = save;
    if (once) once.position = this.position;
    if (!save) return;
    save.isAlone &&= this.isAlone;
    save.isPublishing = false;
    save.lastAt = this.position;
    if (settled.type === "job") save.jobPositions.push(this.position);
  }

  private beginSave(staging: string): void {
    const { isAlone, position: beganAt } = this;
    const followsNoResult = !this.hasRunOtherJob;
    const known = { staging, beganAt, lastAt: beganAt, isAlone, followsNoResult };
    this.save = { ...known, jobPositions: [], callSite: "", sharesTasks: false, isPublishing: false };
    this.saves.push(this.save);
  }

  private askStep({ stepId, name, atomic }: Extract<HistoryEvent, { type: "StepRequested" }>): void {
    const isOnce = this.isKeptOnce || (this.engine === 1 && !STEPS_OF_ENGINE_1.test(name));
    // In engine 1 nothing marks a save's end but that its atomic steps stop.
    if (this.engine === 1 && !atomic && this.save?.batch) this.save = undefined;
    const { save } = this;
    if (isOnce) this.askOnce(stepId, name);
    else this.pending.set(`step ${stepId}`, { save });
    if (!save || !atomic) return;
    save.isPublishing = true;
    save.batch ??= this.batches.length === 0 ? "none" : this.batches.some(({ files }) => files > 0) ? "held" : "empty";
  }

  private askOnce(stepId: number, name: string): void {
    const once = { name, isAlone: this.isAlone, followsBatch: this.batches.length > 0 };
    this.isKeptOnce = false;
    this.onces.push(once);
    this.pending.set(`step ${stepId}`, { once });
  }

  private noteTransfer(transfer: Transfer): void {
    if (transfer.type === "batch") {
      this.batches.push({ bookmark: transfer.bookmark, files: transfer.files, bytes: transfer.bytes });
      if (transfer.files > 0) this.noteBatch();
    } else if (transfer.type === "save" && this.save) {
      this.save.transfer = transfer;
      this.save = undefined;
    }
  }

  /** A save that publishes beside the taking of a batch may or may not have joined it. */
  private noteBatch(): void {
    for (const save of this.saves) if (save.batch && !save.transfer) save.batch = "changed";
  }
}
