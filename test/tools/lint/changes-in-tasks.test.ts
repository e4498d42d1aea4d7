// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the strings are programs
import { expect, test } from "vitest";
import { mistakesOf } from "./rehearse.ts";

test.each([
  [
    "await rdd.foreach((x) => (n += x));\nreturn n;",
    "main.ts:3: The function given to foreach changes n, which is from outside it, and the body reads it at main.ts:4.",
  ],
  ["await rdd.foreach(() => { n++; }); console.log(n);", "changes n,"],
  ["await rdd.foreach(() => { n++; }); n++; return { n };", "changes n,"],
  ["for (const day of args.days) { if (n > 9) break; await rdd.foreach(() => { n++; }); }", "changes n,"],
  ["const s = new Set(); await sc.once('a', async () => { s.add(1); }); return s.size;", "sc.once changes s,"],
  [
    "let rate; await sc.once('a', async () => { ({ rate } = await load()); }); return rdd.map((x) => x * rate).sum();",
    "changes rate,",
  ],
  [
    "await sc.once('a', () => { process.env.KEY = 'x'; }); await rdd.foreach(() => use(process.env.KEY));",
    "changes process.env.KEY,",
  ],
  ["const c = {}; await sc.once('a', async () => Object.assign(c, await load())); return c.rate;", "changes c,"],
  ["for (const day of args.days) await sc.once('id', () => ++n);", "sc.once changes n,"],
  ["await sc.once('a', () => { process.env.TZ = 'UTC'; });", "sets the time zone for some workers"],
  ["await rdd.filter(Boolean).cache().map((x) => list.push(x)).count(); return list;", "map changes list,"],
  [
    "await rdd.foreach((x) => list.push(x)); await sc.once('w', () => write(list.join()));",
    "given to sc.once reads it",
  ],
  ["await rdd.foreach((x) => list.push(x)); return sc.parallelize(list).count();", "changes list,"],
  ["await rdd.foreach((x) => list.push(x)); for (const x of list) n++;", "changes list,"],
  ["const a = { b: { c: 0 } }; await rdd.foreach((x) => { a.b.c += x; }); return a;", "changes a.b"],
  ["const a = { d: new Map() }; await rdd.foreach((x) => a?.d.set(x, 1)); return [...a.d];", "changes a.d,"],
  ["const a = {}; await rdd.foreach((x) => { (a[x.k] ??= []).push(x); }); return a.red;", "changes a,"],
  ["const a = { k: 1 }; await rdd.foreach((x) => delete (a as any)[x]); return Object.keys(a);", "changes a,"],
  ["const a = [{ hits: 0 }]; await rdd.foreach(() => a.forEach((item) => { item.hits++; })); return a;", "changes a"],
  ["const a = [{ ok: false }]; await sc.parallelize(a).foreach((item) => { item.ok = true; }); return a;", "changes a"],
  ["const put = (to, x) => to.push(x); await rdd.foreach((x) => put(list, x)); return list.length;", "changes list,"],
  ["const apply = (r, f) => r.foreach(f); await apply(rdd, () => n++); return n;", "changes n,"],
  [
    "class C { #n = 0; hit() { this.#n++; } get n() { return this.#n; } } const c = new C(); await rdd.foreach(() => c.hit()); return c.n;",
    "changes c.#n,",
  ],
  [
    "class C { n = 0; async go() { await rdd.foreach(() => this.n++); return this.n; } } const c = new C(); return c.go();",
    "changes c.n,",
  ],
  ["const m = await sc.once('a', () => new Map()); await rdd.foreach((x) => m.set(x, 1)); return m;", "changes m,"],
  [
    "const m = new Map(); await rdd.foreach((x) => m.set(x.id, x)); return rdd.map((x) => m.get(x.up)).collect();",
    "given to map reads it",
  ],
  ["const b = sc.broadcast({ n: 0 }); await rdd.foreach(() => b.value.n++); return b.value.n;", "changes"],
  ["await rdd.foreach(remember); return theirs.size;", "h.ts:2: The function given to foreach changes seen,"],
  ["await numbers(sc).foreach(all.raise); return all.level;", "h.ts:4"],
  [
    "const db = sqlContext(sc); await db.sql`from ${db.table(rdd.map((x) => { n++; return x; }))}`.collect(); return n;",
    "changes n,",
  ],
  ["await rdd.mapAsync(get, { retryIf: () => ++n > 0 }).count(); return n;", "changes n,"],
  [
    "const schema = z.object({ a: z.string().refine(() => ++n) }).strict(); await sc.csv('a', { schema }).count(); return n;",
    "given to csv's schema changes n,",
  ],
  ["return rdd.foreach(() => n++).then(() => n);", "changes n,"],
  [
    "const t = new Tally(); await rdd.foreach((x) => t.add(x)); return t.size;",
    "main.ts:3: The function given to foreach changes t.size,",
  ],
  ["const t = old(); await rdd.map((x) => { t.note(x); return x; }).count(); return t.count();", "changes t.all,"],
  ["// flintwork-ignore\nawait rdd.foreach(() => n++);\nawait rdd.foreach(() => n++); return n;", "main.ts:5"],
])("a change that another would miss is refused: %s", (body, words) => {
  expect(mistakesOf(body)).toEqual([expect.stringContaining(words)]);
});

test.each([
  "rdd.map((x) => [n++, x])",
  "rdd.map((x) => ({ ...x, id: `row-${++n}` }))",
  "rdd.map((x) => (n += x))",
  "rdd.map(((ids) => (x) => [ids.next().value, x])((function* () { for (let i = 0; ; i++) yield i; })()))",
  "rdd.filter(() => n++ < 10)",
  "rdd.map((() => { let i = 0; return () => i++; })())",
  "rdd.filter((x) => !set.has(x) && set.add(x))",
  "rdd.filter((x) => { if (set.has(x.id)) return false; set.add(x.id); return true; })",
  "rdd.flatMap((x) => { if (object[x]) return []; object[x] = true; return [x]; })",
  "rdd.mapPartitions(function* (all) { for (const x of all) if (!set.has(x)) { set.add(x); yield x; } })",
  "rdd.filter((x) => { if (list.includes(x)) return false; list.push(x); return true; })",
  "rdd.map((x) => { if (!map.has(x)) map.set(x, map.size); return map.get(x); })",
  "rdd.map((x) => { map.set(x.k, (map.get(x.k) ?? 0) + 1); return map.get(x.k); })",
  "rdd.map((x) => { map.set(x.id, x); return map.get(x.parent); })",
  "rdd.map((x) => { const up = JSON.stringify(map.get(x.parent)); map.set(x.id, x); return up; })",
  "rdd.filter((x) => { if (n++ > 9) return false; if (x.ok) return true; return false; })",
  "rdd.filter((x) => { for (const k of x) { if (set.has(k)) continue; set.add(k); return true; } return false; })",
  "rdd.filter((x) => { if (n++ > 9) { if (x.a) return false; } else if (x.b) return false; return true; })",
  "rdd.map((x) => { const step = x - last; last = x; return step; })",
  "rdd.map((x) => { last ??= x.split(','); return last[0]; })",
  "rdd.map((x) => { if (x.startsWith('#')) last = x; return [last, x]; })",
  "rdd.map((x) => { if (x > n) n = x; return n; })",
  "rdd.filter(() => { if (!last) { last = true; return false; } return true; })",
  "rdd.mapAsync(async (x) => { list.push(x); if (list.length === 100) await send(list.splice(0)); })",
])("a result that depends on earlier records is refused: %s", (rdd) => {
  const body = `const [set, map, object] = [new Set(), new Map(), {}]; let last; return ${rdd}.collect();`;
  expect(mistakesOf(body)).toEqual([expect.stringContaining("depends on what earlier records left there")]);
});

test.each([
  "if (!map.has(x)) map.set(x, slow(x)); return map.get(x);",
  "if (map.has(x.k)) return map.get(x.k); const v = await slow(x); map.set(x.k, v); return v;",
  "const v = map.get(x) ?? slow(x); map.delete(x); map.set(x, v); if (map.size > 9) map.delete(map.keys().next().value); return v;",
  "let v = map.get(x); if (v === undefined) { v = x * 2; map.set(x, v); n++; } return v + 1;",
  "if (!x) return null; if (map.size > 99) map.clear(); if (!map.has(x)) map.set(x, x.ok ? slow(x) : null); return map.get(x);",
  "if (map.has(x)) return map.get(x); if (bad(x)) { map.set(x, null); return null; } const v = slow(x); map.set(x, v); return v;",
  "return (object[x] ??= slow(x));",
  "if (!(x in object)) object[x] = slow(x); return object[x];",
  "const fib = (i) => (i < 2 ? i : (object[i] ??= fib(i - 1) + fib(i - 2))); return fib(x);",
  "return memo(x);",
  "if (map.has(x)) return map.get(x); let v = 'other'; if (x.a) v = 'a'; map.set(x, v); return v;",
  "const lacking = x.filter((k) => !map.has(k)); for (const u of await load(lacking)) map.set(u.id, u); return x.map((k) => map.get(k));",
  "if (x.ok) return [x]; if (n >= 5) return []; n++; console.warn(x); return [];",
  "if (x.ok) return x; if (set.has(x.k)) return null; set.add(x.k); console.warn(x.k); return null;",
  "last ??= new Client(); return last.url(x);",
  "if (!last) last = await connect(); try { return await last.get(x); } catch { last = null; return null; }",
  "if (!n) { last = load(); n = 1; } return last[x];",
  "if (Date.now() > n) { last = await login(); n = Date.now() + 60; } return call(last, x);",
  "if (x.day !== last) { last = x.day; n = parse(x.day); } return n;",
  "if (++n % 1000 === 0) console.log(`${n} so far`); return x;",
  "if (!set.has(x.k)) { set.add(x.k); console.warn(x.k, set.size); } return x;",
  "if (set.has(x)) return true; const ok = await exists(x); if (ok) set.add(x); return ok;",
  "if (list.length === 0) for (let i = 0; i < 256; i++) list.push(crc(i)); return list[x];",
  "list.length = 0; for (const c of x) list.push(c); return list.join();",
  "list[0] = x.a; list[1] = x.b; return hash(list);",
  "n = 0; for (const c of x) n += c; return n;",
  "object.v = x; return object;",
  "for (let i = list.length; i <= x; i++) list[i] = list[i - 1] * i; return list[x];",
  "list.fill(0); for (const c of x) list[c]++; return Math.max(...list);",
  "map.set(x, 1); return map.get(x);",
  "if (x.ok) last = null; else last = [x]; return last;",
  "pattern.lastIndex = 0; return pattern.test(x);",
  "const c = list.pop() ?? connect(); const v = c.get(x); list.push(c); return v;",
  "return args.hosts[n++ % 3] + x;",
  "return await rpc({ id: ++n, x });",
  "return rpc({ id: ++n, x });",
  "n = Math.max(n, Date.now()) + 100; await sleep(n - Date.now()); return x;",
  "const own = lazy(); own.set(x, (own.get(x) ?? 0) + 1); return x;",
  "total.add(1); return x;",
  "x.a = 1; x.list.push(1); x.n++; return Object.assign({}, list, x);",
  "const [...copy] = list; copy.push(x); return [copy, list.sort()];",
  "class C { n = 0; hit() { return this.n++; } } return new C().hit();",
])("tasks may keep what changes no result: %s", (task) => {
  const body = `const [set, map, object, pattern] = [new Set(), new Map(), {}, /a/g]; let last;
    const [memo, lazy, total] = [memoize(slow), sc.lazy(() => new Map()), sc.accumulator(0)];
    const work = async (x) => { ${task} };
    return [await rdd.mapAsync(work).collect(), await rdd.mapAsync((x) => work(x.b)).count(), total.value];`;
  expect(mistakesOf(body)).toEqual([]);
});

test.each([
  "[1].map(() => n++); (await rdd.collect()).forEach((x) => list.push(x)); return [n, list];",
  "console.log(n); await rdd.foreach(() => n++);",
  "await rdd.foreach(() => n++); n = await rdd.count(); return n;",
  "rdd.map(() => n++); return n;",
  "if (args.dry) await rdd.foreach(() => n++); else return n;",
  "if (args.dry) { await rdd.foreach(() => n++); return; } return n;",
  "const s = { hits: 0, name: 'a' }; await rdd.foreach(() => s.hits++); return s.name;",
  "const slow = memoize((x) => x * 2); const p = rdd.map(slow).sum(); slow(1); return [await p, slow(2)];",
  "class Cache { m = new Map(); get(k) { return this.m.get(k); } set(k, v) { this.m.set(k, v); } } const c = new Cache(); const f = (k) => { let v = c.get(k); if (!v) c.set(k, (v = slow(k))); return v; }; await rdd.map(f).count(); return [f(1), await sc.once('a', () => f(2))];",
  "const schema = z.string().transform(memoize(slow)); await sc.csv('a', { schema }).count(); return schema.parse('a');",
  "let c; const open = () => { c ??= connect(); }; await rdd.foreach((x) => { open(); c.put(x); }); await sc.once('a', () => { open(); return c.get(); });",
  "let c; const ready = sc.lazy(() => { c = connect(); }); for (const d of args.days) await rdd.foreach((x) => { ready(); c.put(x); });",
  "const say = (text) => console.log(++n, text); await rdd.foreach(say); say('done');",
  "await sc.once('a', async () => { while (!(await ready())) n++; return n; });",
  "await rdd.foreachPartition(async (all) => { for (const x of all) { list.push(x); if (list.length > 9) await send(list.splice(0)); } if (list.length) await send(list.splice(0)); });",
  "return rdd.mapPartitions(function* (all) { let i = 0; const s = new Set(); for (const x of all) if (!s.has(x)) yield [i++, s.add(x)]; }).count();",
  "return [await rdd.aggregate(list, (a, x) => { a.push(x); return a; }, (a, b) => a.concat(b)), list];",
  "const rows = [{ a: 1 }]; return [await sc.parallelize(rows).map((row) => { row.a++; return row; }).collect(), rows];",
  "const c = connect(); await rdd.foreach((x) => c.set(x, 1)); return c.name;",
  "const t = new Tally(); await rdd.foreach((x) => t.add(x)); return t.label;",
  "const c = new Client(); await rdd.foreach((x) => c.send(x)); return c.url(args.x);",
  "await rdd.foreach(() => n++); return n; // flintwork-ignore",
])("nobody is misled by: %s", (body) => {
  expect(mistakesOf(body)).toEqual([]);
});
