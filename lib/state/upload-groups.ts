// Uploads that start one program with the same arguments and settings are a *group*. If the program cannot see which
// upload started it, and reads all that is new through a bookmark, a run that has yet to begin will read whatever is
// uploaded meanwhile. Once a run has shown that, the group *merges*: the scheduler admits its runs one at a time, and
// an upload joins the run that is waiting instead of starting another.
import type { Platform } from "../core/ports.ts";
import type { RunRequest, RunSpec, UploadGroup } from "../core/protocol/runs.ts";
import { items } from "./layout.ts";
import { contentHash, Records } from "./records.ts";
import { RunStore } from "./run-store.ts";

/** If no driver has recorded a run after this long, it may never start. */
const RECORDED_WITHIN_MS = 60_000;

interface Latest {
  readonly runId: string;
  readonly at: number;
}

type Wanted = Pick<RunRequest, "id" | "conf">;

export class UploadGroups {
  private readonly records: Records;
  private readonly runs: RunStore;
  /** By group, the run that this function is submitting. */
  private readonly starting = new Map<string, Promise<void>>();

  constructor(private readonly platform: Platform) {
    this.records = new Records(platform);
    this.runs = new RunStore(platform);
  }

  /**
   * Makes sure that a run begins after this call. That is the group's waiting run if there is one, and otherwise
   * `submit` submits this one.
   */
  async cover(id: string, run: Wanted, submit: (group: UploadGroup) => Promise<void>): Promise<void> {
    const runId = run.id;
    const [trait, joined] = await Promise.all([
      this.records.get<{ merges: boolean }>(items.groupTrait(id)),
      this.records.get(items.joinedTo(runId)),
    ]);
    if (joined) return;
    if (!trait?.merges) return submit({ id, merges: false });
    while (!(await this.join(id, run))) {
      const other = this.starting.get(id);
      if (other) {
        await other.catch(() => {});
        continue;
      }
      const latest: Latest = { runId, at: this.platform.clock.now() };
      const own = submit({ id, merges: true }).then(() => this.records.put(items.groupLatest(id), latest));
      this.starting.set(id, own);
      return own.finally(() => this.starting.delete(id));
    }
  }

  setMerges(id: string, merges: boolean): Promise<void> {
    return this.records.put(items.groupTrait(id), { merges });
  }

  /**
   * Starts one more run after a run that may have left uploads unread, because the uploads that joined it started no
   * runs of their own. Call it once the summary says that the run has ended. Safe to repeat.
   */
  async makeUpFor({ id: ended, program, bundle, args, pools, group }: RunSpec): Promise<void> {
    const joined = await this.records.get<Pick<RunRequest, "conf">>(items.joinedBy(ended));
    if (!joined) return;
    const id = `${program}-${contentHash(ended).slice(12)}`;
    // Copy the chain of triggers. Without it, the program's own output would start it again.
    await this.records.put(items.causes(id), await this.records.require(items.causes(ended)));
    await this.runs.submit({ id, program, bundle, args, conf: joined.conf, pools, group });
  }

  private async join(id: string, { id: runId, conf }: Wanted): Promise<boolean> {
    const latest = await this.records.get<Latest>(items.groupLatest(id));
    if (!latest || !(await this.isWaiting(latest))) return false;
    await this.records.put(items.joinedBy(latest.runId), { conf });
    // Check again after writing the note. An ending run stores its summary and then looks for the note, so at least one
    // side sees the other.
    if (!(await this.isWaiting(latest))) return false;
    await this.records.put(items.joinedTo(runId), { runId: latest.runId });
    return true;
  }

  /** A driver stores the summary before it gives the program its first turn. */
  private async isWaiting({ runId, at }: Latest): Promise<boolean> {
    const summary = await this.runs.summary(runId);
    return summary ? summary.status === "waiting" : this.platform.clock.now() - at < RECORDED_WITHIN_MS;
  }
}
