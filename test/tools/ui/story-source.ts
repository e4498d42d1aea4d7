import type { LogLine } from "../../../lib/core/protocol/runs.ts";
import type { UiSource } from "../../../lib/tools/ui/source.ts";
import type { Story } from "../history/story.ts";

/** A master whose runs are stories, which a test may go on writing. */
export class StorySource implements UiSource {
  readonly taskLines: LogLine[] = [];
  readonly cancelled: string[] = [];
  readonly interrupted = new Set<string>();

  constructor(public stories: Story[]) {}

  async list() {
    return this.stories.map(({ runId: id, view: { spec, status, endedAt, error } }) => ({
      ...{ id, program: spec?.program ?? "", submittedAt: spec?.submittedAt ?? 0, endedAt, error },
      status: this.interrupted.has(id) ? ("interrupted" as const) : status,
    }));
  }

  async summary(runId: string) {
    return (await this.list()).find(({ id }) => id === runId);
  }

  history(runId: string) {
    const events = this.stories.find((story) => story.runId === runId)?.events ?? [];
    let cursor = 0;
    return {
      // Like the real reader, it moves its cursor only once it has waited for the table.
      async read() {
        const from = cursor;
        await new Promise((resolve) => setTimeout(resolve, 5));
        cursor = events.length;
        return events.slice(from);
      },
    };
  }

  async taskLogs(_runId: string, seenKeys: Set<string>) {
    return this.taskLines.filter((_, index) => !seenKeys.has(`${index}`) && seenKeys.add(`${index}`));
  }

  readonly bookmarks = { list: async () => [], holderOf: async () => undefined, isLost: async () => false };

  async result(runId: string) {
    return `What ${runId} returned`;
  }

  async cancel(runId: string) {
    this.cancelled.push(runId);
  }
}
