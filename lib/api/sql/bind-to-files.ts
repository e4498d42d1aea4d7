/**
 * A query's types depend on the files that it reads, and those are known only once it is bound. So it is first bound
 * with any workable description, to learn its folders, and then with the description of those folders.
 */
import type { Steps } from "../../core/runtime.ts";
import { NULL } from "../../data/sql/sql-types.ts";
import type { Description } from "../../data/sql/table-source.ts";
import type { BoundQuery, Mistake } from "./bind/bind-query.ts";
import type { OpenedSource } from "./definition.ts";

type Described = ReadonlyMap<string, Description>;

/** Binding again with other types seldom changes the folders, so a few rounds are enough. */
const MAX_ROUNDS = 3;

export async function bindToFiles(
  steps: Steps,
  sources: ReadonlyMap<string, OpenedSource>,
  bind: (described: Described) => Promise<BoundQuery | Mistake>,
): Promise<BoundQuery | Mistake> {
  const earlier = new Map<string, BoundQuery | Mistake>();
  async function bindBy(described: Described): Promise<BoundQuery | Mistake> {
    const key = JSON.stringify([...described.values()].map(({ columns, fields }) => [columns, fields]));
    const bound = earlier.get(key) ?? (await bind(described));
    earlier.set(key, bound);
    if ("message" in bound) return bound;
    const scans = Object.entries(bound.scans).map(([name, { source, request, mayLookPast }]) => {
      const fields = sources.get(source)?.describeFor && described.get(source)?.fields;
      return [
        name,
        {
          source,
          request: { ...request, ...(fields && { fields }) },
          mayLookPast: Boolean(fields && request.folders) && mayLookPast,
        },
      ];
    });
    return { ...bound, scans: Object.fromEntries(scans) };
  }

  /** By the files that a query reads, or by all. */
  async function describe(query?: BoundQuery): Promise<Described> {
    const described = new Map<string, Description>();
    for (const [name, { description, describeFor }] of sources) {
      const scans = query && Object.values(query.scans).filter(({ source }) => source === name);
      const requests = scans?.map(({ request }) => request);
      described.set(name, (await describeFor?.(steps, requests)) ?? description);
    }
    return described;
  }

  let trial = await bindBy(new Map([...sources].map(([name, { description }]) => [name, description])));
  if ("message" in trial) trial = await bindBy(await describe());
  if ("message" in trial) trial = await bindBy(withoutDisputes(await describe()));
  for (let round = 0; round < MAX_ROUNDS && !("message" in trial); round++) {
    const bound = await bindBy(await describe(trial));
    if (!("message" in bound) && Object.values(bound.scans).some(({ mayLookPast }) => mayLookPast)) break;
    if (!("message" in bound) && foldersOf(bound) === foldersOf(trial)) return bound;
    trial = bound;
  }
  // It may name a column that only other folders have.
  return bindBy(await describe());
}

/** A column whose type differs between files gets the null type, which is compatible with any. */
function withoutDisputes(described: Described): Described {
  return new Map(
    [...described].map(([source, each]) => {
      const columns = each.columns.map(({ name, type }) => ({
        name,
        type: each.disputed?.includes(name) ? NULL : type,
      }));
      return [source, { ...each, columns }];
    }),
  );
}

function foldersOf({ scans }: BoundQuery): string {
  return JSON.stringify(Object.values(scans).map(({ source, request }) => [source, request.folders]));
}
