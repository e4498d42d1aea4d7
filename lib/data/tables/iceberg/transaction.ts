/**
 * A run's reads and writes of Iceberg tables since its last commit. It sees each table as of its first look, plus its
 * own changes.
 *
 * Actions may overlap, so each has a number, and waits for and sees the writes that were called before it. Every replay
 * keeps that order. Only the driver knows the tables, since everything else here runs `inDriver`.
 */
import type { HeldBatch, Holdings } from "../../../core/holdings.ts";
import { known } from "../../../core/known.ts";
import type { Steps } from "../../../core/runtime.ts";
import { cannotGoOn } from "../dry-run.ts";
import { noTable, type TableRef } from "./catalogs/address.ts";
import type { Token } from "./catalogs/rest-catalog.ts";
import { type Change, type CheckedChange, metadataOf, replacesAll } from "./change.ts";
import { holdInRetry, loadAndHold } from "./held-snapshots.ts";
import { schemaOf } from "./metadata.ts";
import type { Limit } from "./pruning.ts";
import type { Retention } from "./retention.ts";
import { type Moment, stateAt, type TableState } from "./table-state.ts";
import { type TableView, unchanged } from "./table-view.ts";
import { textOf } from "./values.ts";

interface Turn {
  readonly order: number;
  readonly name: string;
  readonly ended: Promise<unknown>;
}

interface Visit {
  table: TableRef;
  readonly found: Promise<TableState | undefined>;
  readonly reads: Map<string, readonly Limit[]>;
  readonly changes: { readonly order: number; readonly change: Change }[];
  readonly carries: Set<HeldBatch>;
  readonly expiries: { readonly order: number; readonly asked: Omit<Retention, "earlier" | "later"> }[];
  isCommitted: boolean;
}

export interface PendingChange {
  readonly table: TableRef;
  readonly change: CheckedChange;
  /** The batches whose rows it may hold. */
  readonly carries: readonly HeldBatch[];
}

export interface PendingExpiry {
  readonly table: TableRef;
  readonly retention: Retention;
}

const transactions = new WeakMap<Holdings, Transaction>();

export function transactionOf(holdings: Holdings): Transaction {
  const transaction = transactions.get(holdings) ?? new Transaction();
  transactions.set(holdings, transaction);
  return transaction;
}

export class Transaction {
  /** By the address of its catalog, for finishing an earlier run's commit. */
  readonly tokens = new Map<string, Token>();
  /** Since its last commit, the run has had a side effect that running its body again would repeat. */
  hasActed = false;
  /** How many folder saves came before that commit. */
  earlierSaves = 0;
  /** How often the body has been run again since its last commit. */
  conflicts = 0;
  /** A commit has failed, after which the run cannot know what its tables hold. */
  failure: { readonly error: unknown } | undefined;
  /** The tables to which a dry run would have committed. */
  readonly rehearsed = new Set<string>();
  /** The tables at which it has the turn to commit. */
  readonly turnsHeld = new Set<string>();
  /** The writes that have not failed. */
  private readonly turns = new Set<Turn>();
  private beginning = {};
  private readonly visits = new Map<string, Visit>();

  /** The name of a table that has been written to, if any has. Every replay knows this. */
  get written(): string | undefined {
    return this.turns.values().next().value?.name;
  }

  /** Call it as soon as a write begins. */
  takeTurn<R>(order: number, { address }: TableRef, work: Promise<R>): Promise<R> {
    const turn: Turn = { order, name: address.name, ended: work.catch(() => this.turns.delete(turn)) };
    this.turns.add(turn);
    return work;
  }

  /** Identifies the state that an action sees: the last write before it, or else the start of this transaction. */
  stateFor(order: number, { address }: TableRef): object {
    return [...this.turns].findLast((turn) => turn.order < order && turn.name === address.name) ?? this.beginning;
  }

  /** The table as it was found, if it was, and the changes that an action comes after. */
  async look(
    steps: Steps,
    order: number,
    table: TableRef,
  ): Promise<{ found?: TableState | undefined; earlier?: Change | undefined }> {
    const { name } = table.address;
    for (const turn of [...this.turns]) if (turn.order < order && turn.name === name) await turn.ended;
    const visit = this.visits.get(name) ?? this.visit(steps, table);
    return { found: await visit.found, earlier: visit.changes.findLast((each) => each.order < order)?.change };
  }

  async view(steps: Steps, order: number, table: TableRef): Promise<TableView> {
    if (this.rehearsed.has(table.address.name)) throw cannotGoOn(table.address.name);
    const { found, earlier } = await this.look(steps, order, table);
    if (earlier) return this.viewOf(table, earlier);
    const noteRead = this.reader(table);
    // Finding no table counts as a read too, so that the commit notices if another writer has added rows.
    if (!found) noteRead([]);
    return { ...unchanged(found ?? noTable(table)), noteRead, origin: { table: table.address.name } };
  }

  viewOf(table: TableRef, change: Change): TableView {
    const metadata = metadataOf(change);
    const visit = known(this.visits.get(table.address.name));
    return {
      metadata,
      schema: schemaOf(metadata),
      snapshot: replacesAll(change) ? undefined : change.base.snapshot,
      added: change.edits.flatMap(({ added }) => added),
      removed: new Set(change.edits.flatMap(({ removed }) => removed)),
      noteRead: this.reader(table),
      origin: { table: table.address.name, isUncommitted: () => !visit.isCommitted && change.edits.length > 0 },
    };
  }

  record(order: number, table: TableRef, change: Change, carries: readonly HeldBatch[]): void {
    const visit = known(this.visits.get(table.address.name));
    visit.table = table;
    visit.changes.push({ order, change });
    for (const batch of carries) visit.carries.add(batch);
  }

  /** It is done once the changes have been committed. */
  expireLater(order: number, { address }: TableRef, asked: Omit<Retention, "earlier" | "later">): void {
    known(this.visits.get(address.name)).expiries.push({ order, asked });
  }

  get expiries(): PendingExpiry[] {
    return [...this.visits.values()].flatMap(({ table, changes, expiries }) =>
      expiries.map(({ order, asked }) => {
        const [earlier = [], all = []] = [changes.findLast((each) => each.order < order), changes.at(-1)].map((each) =>
          each?.change.edits.map(({ snapshotId }) => snapshotId),
        );
        return { table, retention: { ...asked, earlier, later: all.filter((id) => !earlier.includes(id)).length } };
      }),
    );
  }

  /** In the order of their commits: a table's deleted keys before it, and otherwise by name. */
  get pending(): PendingChange[] {
    const rank = ({ changes }: Visit): number => (changes.at(-1)?.change.isCompanion ? 0 : 1);
    const visits = [...this.visits].sort(([a, first], [b, second]) => rank(first) - rank(second) || (a < b ? -1 : 1));
    return visits.flatMap(([, { table, changes, reads, carries }]) => {
      const change = changes.at(-1)?.change;
      if (!change?.edits.length) return [];
      return [{ table, change: { ...change, reads: [...reads.values()] }, carries: [...carries] }];
    });
  }

  /** Each table is then looked at afresh. */
  end(): void {
    for (const visit of this.visits.values()) visit.isCommitted = true;
    this.visits.clear();
    this.turns.clear();
    this.beginning = {};
  }

  private visit(steps: Steps, table: TableRef): Visit {
    const found = loadState(steps, table);
    const visit: Visit = {
      table,
      found,
      reads: new Map(),
      changes: [],
      carries: new Set(),
      expiries: [],
      isCommitted: false,
    };
    // The program may catch the failure and try again.
    found.catch(() => this.visits.delete(table.address.name));
    this.visits.set(table.address.name, visit);
    return visit;
  }

  private reader({ address }: TableRef): TableView["noteRead"] {
    const { reads } = known(this.visits.get(address.name));
    return (limits) => {
      const key = limits.map(({ fieldId, operator, values }) => [fieldId, operator, values.identity?.map(textOf)]);
      reads.set(key.join(";"), limits);
    };
  }
}

/** The snapshot is kept from expiry for as long as the run goes on. */
export async function loadState(steps: Steps, table: TableRef, moment?: Moment): Promise<TableState | undefined> {
  const state = await steps.step("load table", [table.address, moment], async (io) => {
    const metadata = await loadAndHold(io, steps.runId, table, (each) => stateAt(each, moment).snapshot);
    return metadata && stateAt(metadata, moment);
  });
  await holdInRetry(steps, table, state?.snapshot?.["sequence-number"]);
  return state;
}
