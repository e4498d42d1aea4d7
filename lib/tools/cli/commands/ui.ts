import { flintworkHome } from "../../../backends/open-backend.ts";
import { HistoryReader } from "../../../state/journal/history-reader.ts";
import { cancelRun } from "../../client/cancel-run.ts";
import { loadPrices } from "../../client/prices.ts";
import { RunListing } from "../../client/run-listing.ts";
import { Runs } from "../../client/runs.ts";
import { startUi } from "../../ui/server.ts";
import type { UiSource } from "../../ui/source.ts";
import { wholeNumber } from "../arguments.ts";
import type { CommandInput } from "../command-line.ts";
import { catchInterrupts, whenAborted } from "../interrupts.ts";
import { note, print } from "../output.ts";
import { previewResult } from "../print-result.ts";

const MAX_RESULT_LINES = 200;

export async function ui({ options, master, masterUrl, place }: CommandInput): Promise<void> {
  const port = wholeNumber("port", options.port ?? "0", 0, 65_535);
  const prices = await loadPrices();
  await Runs.using(place, async (runs) => {
    // All local masters share one list of runs, so naming one of them would mislead.
    const about =
      master.type === "aws"
        ? { master: masterUrl, estimate: false }
        : { master: "this machine", folder: flintworkHome() };
    const server = await startUi(sourceOf(runs), { port, prices, ...about });
    const { first } = catchInterrupts();
    await print(server.url);
    note("Open that address in a browser. Ctrl-C stops the server.");
    await whenAborted(first);
    await server.close();
  });
}

function sourceOf(runs: Runs): UiSource {
  const listing = new RunListing(runs);
  return {
    list: (afresh) => listing.read(afresh),
    bookmarks: runs.bookmarks,
    summary: (id) => runs.lookUp(id),
    history(id) {
      let reader: HistoryReader | undefined;
      return {
        async read() {
          reader ??= new HistoryReader((await runs.find(id)).access.platform, id);
          return reader.read();
        },
      };
    },
    taskLogs: async (id, seenKeys) => (await runs.find(id)).store.taskLogs(id, seenKeys),
    result: async (id) => previewResult(await runs.find(id), MAX_RESULT_LINES),
    cancel: (id) => cancelRun(runs, id, { type: "run" }),
  };
}
