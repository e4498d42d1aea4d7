import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { CLUSTER, PATIENTLY, project, ROOT } from "../../e2e/harness.ts";
import { follow } from "../follow-page.ts";
import { startPostgres } from "./server.ts";

const WANTED = "select customer, sum(cents)::bigint from orders group by 1 order by 1";
const WRITTEN = "select customer, cents from customer_totals order by 1";

let db: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  db = await startPostgres();
});
afterAll(() => db.stop());
beforeEach(() => db.query("select pg_advisory_unlock_all(); drop schema public cascade; create schema public"));

/** 48,000 orders of 6,000 customers: two fetches for each slice, and two upserts for each partition. */
function fill(onRead = "", at = 0) {
  return db.query(`
    create table stored (id bigint primary key, customer text, cents bigint);
    insert into stored select n, 'c' || n % 6000, n from generate_series(1, 48000) n;
    create table customer_totals (customer text primary key, cents bigint not null, as_of timestamptz not null);
    create function read(cents bigint) returns bigint stable language plpgsql as $$ begin ${onRead} return cents; end $$;
    create view orders as select id, customer, case when id = ${at} then read(cents) else cents end as cents from stored`);
}

/** Runs the example's script, from a folder of its own. */
function start(master: string) {
  const script = [join(ROOT, "node_modules/tsx/dist/cli.mjs"), join(ROOT, "examples/postgres/start.ts"), master];
  return project().spawn(process.execPath, script, db.env);
}

/** Starts a run of one task at a time, and stops it in its first slice until `unlock`. */
async function startAndPause() {
  await fill("perform pg_advisory_xact_lock_shared(1);", 1);
  const before = await db.query(WANTED);
  await db.query("select pg_advisory_lock(1)");
  const run = start("local[1]");
  await expect.poll(() => db.query("select 1 from pg_locks where not granted"), PATIENTLY).toHaveLength(1);
  return { run, before, unlock: () => db.query("select pg_advisory_unlock(1)") };
}

test("a reader who follows the page sees what it shows", () => follow("postgres", { env: db.env, packages: ["pg"] }));

test("writes made during the read are not seen, even by a slice that is read again", async () => {
  const { run, before, unlock } = await startAndPause();
  await db.query(`
    update stored set cents = 0 where id in (2, 20000);
    update stored set id = 48001 where id = 3;
    delete from stored where id in (30000, 40000);
    insert into stored values (30000, 'newcomer', 5)`);
  // Cuts the first slice's connection, so that its task is retried after the writes.
  expect(await db.query("select pg_terminate_backend(pid) from pg_locks where not granted")).toEqual([[true]]);
  await unlock();

  expect((await run.ended).status, run.stderr).toBe(0);
  expect(await db.query(WANTED)).not.toEqual(before);
  expect(await db.query(WRITTEN)).toEqual(before);
});

test("a task that is retried after it has written some rows doubles none", async () => {
  await fill();
  // One task's second upsert fails, after its first has been committed.
  await db.query(`
    create sequence failures;
    create sequence rewrites;
    create function fail_once() returns trigger language plpgsql as $$ begin
      if coalesce(current_setting('test.wrote', true), '') = 'yes' and nextval('failures') = 1 then raise 'the disk is full'; end if;
      perform set_config('test.wrote', 'yes', false);
      return null;
    end $$;
    create trigger fail_once before insert on customer_totals for each statement execute function fail_once();
    create function note() returns trigger language plpgsql as $$ begin perform nextval('rewrites'); return new; end $$;
    create trigger note before update on customer_totals for each row execute function note()`);

  const run = await start(CLUSTER).ended;
  expect(run.status, run.stderr).toBe(0);
  expect(await db.query("select last_value::int from rewrites")).toEqual([[500]]);
  expect(await db.query(WRITTEN)).toEqual(await db.query(WANTED));
});

test("if the snapshot's holder is cut off, the run fails and writes nothing", async () => {
  const { run, unlock } = await startAndPause();
  const cut = "select pg_terminate_backend(pid, 30000) from pg_stat_activity where state = 'idle in transaction'";
  expect(await db.query(cut)).toEqual([[true]]);
  await unlock();

  expect((await run.ended).status).toBe(1);
  expect(run.stderr).toContain("is no longer open. Run start.ts again");
  expect(await db.query(WRITTEN)).toEqual([]);
});

test("an older run does not replace a newer run's total", async () => {
  const { run, unlock } = await startAndPause();
  await db.query("insert into customer_totals values ('c1', 7, now()), ('c2', 7, now() - interval '1 day')");
  await unlock();

  expect((await run.ended).status, run.stderr).toBe(0);
  expect(await db.query("select customer from customer_totals where cents = 7")).toEqual([["c1"]]);
});
