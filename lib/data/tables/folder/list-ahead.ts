import { together } from "../../../core/in-parallel.ts";
import type { BlobPage, Blobs } from "../../../core/ports.ts";
import type { StepIo, Steps } from "../../../core/runtime.ts";
import { stepsWith } from "../../../core/steps-with.ts";

/**
 * Steps whose first also lists these prefixes, so that a later one finds its first page waiting. To that step it is as
 * if the driver had stalled after the listing. The pages are not recorded: a step that finds none lists for itself.
 */
export function listingAhead(steps: Steps, prefixes: readonly string[]): Steps {
  const pages = new Map<string, BlobPage>();
  const fetch = async (files: Blobs, prefix: string): Promise<void> => {
    const page = await files.list(prefix).catch(() => undefined);
    if (page) pages.set(prefix, page);
  };
  const withPages = (files: Blobs): Blobs => {
    const list: Blobs["list"] = async (prefix, after, shallow) => {
      const page = after === undefined && !shallow ? pages.get(prefix) : undefined;
      pages.delete(prefix);
      return page ?? files.list(prefix, after, shallow);
    };
    return new Proxy(files, { get: (_, name) => (name === "list" ? list : Reflect.get(files, name)) });
  };
  let stepsTaken = 0;
  const step: Steps["step"] = (name, inputs, fn, options) => {
    const isFirst = stepsTaken++ === 0;
    const run = async (io: StepIo): Promise<Awaited<ReturnType<typeof fn>>> => {
      if (!isFirst) return await fn({ ...io, files: withPages(io.files) });
      return (await together((async () => fn(io))(), ...prefixes.map((prefix) => fetch(io.files, prefix))))[0];
    };
    return steps.step(name, inputs, run, options);
  };
  return stepsWith(steps, { step });
}
