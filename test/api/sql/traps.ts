// Queries that a planner gets wrong unless it has thought of them, and SQL that the random queries do not use.
import type { Case } from "./differential.ts";

const ANY_ORDER = `
  from a where k not in (select k from b)
  from a where k not in (select k from e)
  select k, k in (select k from b where x > 1) from a
  select count(*), sum(k), avg(k), max(s), count_if(k > 1), stddev(k) from e
  select count(*), avg(k) from e group by rollup (s)
  select count(distinct k), sum(distinct k), count(*) from a
  select count(distinct k), count(distinct s) from a
  select s, count(distinct k), avg(distinct j) from a group by s
  select k, (select count(*) from b where b.k = a.k) from a
  select c.k, a.s from c left join a on c.k = a.k and a.s = 'a' where a.s is null
  select k, count(*) from (select b.k from a left join b on a.k = b.k) group by k
  select k, count(*) from a full join b using (k) group by k
  from a join b on a.v = b.x join c on b.x = c.y
  select a.d, b.d from a join b using (d)
  select count(*) from a union all select k from b union all select 7
  select k, s from a union all by name select x, k from b
  from (select k, rank() over (partition by s order by k) r from a) where k > 1
  from (from a order by all limit 5) where k > 0
  select k, list(j) from (from a order by j desc, k) group by k
  select k, array(select x from b where b.k = a.k order by x) from a
  select a.k, b.x from a asof left join b on a.k = b.k and a.v >= b.x
  select s collate nocase as t, count(*) from (select lower(s) as s from a) group by 1
  select count(*) from a join b on a.s collate nocase = b.s
  select -k as k from a order by k + 1, 1 limit 4
  select j, sum(k) as k from a group by j having k > 3
  select k + 1 as n, n * 2 as m from a where m > 4
  select * exclude (d) replace (k + 1 as k) rename (s as t) from a
  select to_json(t), struct_pack(k), s.upper() from a t
  select to_json(t) from (select k, k + 1, k from a) t
  select list_transform([k, j], lambda n: n + j), {f: k}.f, to_json({f: s}) -> 'f' from a
  select t.p.f, count(*) from (select {f: k} as p from a) t group by all
  select unnest({f: k, g: s}) from a
  select (k, s) as pair, count(*) from a group by 1
  from a where (k, s) in (select k, s from b)
  select k, (select max(a.j) from c limit 1) from a group by k
  select (select count(*) from b where b.k in (max(a.k), 2)) from a
  select (select count(*) from b left join c on c.k > min(a.k)) from a
  select k from a group by k having exists (from b where b.k > sum(a.k))
  from a join b on (a.s = 'a' and b.k = 2) or (a.s in ('b', 'c') and b.x > 1) or (a.s = '' and b.k = 0)
  from (select k, s from a union all select x, 'k_1' from b) where {k_1: k}.k_1 > 1 and s <> 'k_1'
  select max(columns('k|j')) from a where s > 'a'
  select s, geomean(j + 1)::float, weighted_avg(k, j) from a group by s
  select arg_max(j, j), var_pop(k)::float, approx_count_distinct(s), min(k, 2) from a
  select to_days(k) - interval 1 hour as i, sum(k::hugeint << 0), avg(d) from a where k >= 0 group by 1
  from a pivot (sum(j) for s in ('a', 'b') group by k)
  unpivot (select k, j, s from a) on k, j
  from a natural join b
  from a, (values (1, 'x'), (2, 'y')) t(k, name), range(2) where a.k = t.k
  with t as (select k, sum(j) n from a group by k) from t where n = (select max(n) from t)
  with a as (from a where k > 1), t(n) as (select k from a) select n, (with t as (select 5) from t) from t
  select k, (with mine as (from b where b.k = a.k) select count(*) from mine) from a
  with recursive a as (with u as (select max(k) m from a) select m from u union select a.m - 1 from a, u where a.m > -u.m) from a
  select count(*) from (from a using sample 50 rows)
  select count(*) from a tablesample bernoulli(100%)
  select count(*) from (from a limit 50%)
  select count(*) from a positional join b
  select 'x' as label, upper(label), lower('x'), count(*) from a group by rollup (label) having label is null or count(*) > 1
  select sum(10000000000000000000000000000000000000 * (j < 2)::int)::varchar as total, avg(10000000000000000000000000000000000000 * (j < 2)::int) as mean from a
  pivot a on s, k > 1 using sum(v)::int, count(*) group by j
  from (pivot (select k, j from a where k > 100) on k using sum(k) group by j) t(z) where t.z > 0
  pivot a on s in (select s from b order by s desc), j in (1, 2) using count(*) group by k
  with t as (select k, j, s from a) pivot (pivot t on k using count(*) group by s, j) on j using sum("1") group by s
  pivot a join c on a.k = c.k on case when j in (1, 2) then 'on, x' else z end /* on */ using sum(y) group by s
  from a pivot (sum(j) for s in ('a', 'b') group by k) p join (pivot c on z using count(*) group by k) q on p.k = q.k`;

const IN_ORDER = `
  select k from a order by k desc nulls first
  select s, d, v from a order by all desc
  select n from (select k * 2 as n from a order by n) limit 9 offset 20
  (select k from a t order by k limit 9) order by t.k desc limit 4
  ((select k from a order by k limit 9) limit 5 offset 2) order by 1 desc
  select distinct on (s) s, k from a order by s, k desc
  select k from a union select k from b order by k
  select k from (select k from a order by k desc) where k in (select k from b) limit 9
  from (select k from a order by k desc) t anti join c using (k)
  from histogram_values(b, x, bin_count := 3, technique := 'equi-height')
  from histogram(a, k + 1, 3)`;

const casesOf = (text: string, isOrdered: boolean) =>
  text
    .trim()
    .split(/\n */)
    .map((sql) => ({ sql, isOrdered }));

export const TRAPS: Case[] = [...casesOf(ANY_ORDER, false), ...casesOf(IN_ORDER, true)];
