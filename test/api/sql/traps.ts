// Queries that a planner gets wrong unless it has thought of them, and SQL that the random queries do not use.
import type { Case } from "./differential.ts";

const ANY_ORDER = `
  from a where k not in (select k from b)
  from a where k not in (select k from e)
  select k, k in (select k from b where x > 1) from a
  select k, k in (select k from e), k not in (select k from b where k is null) from a
  from a where k not in (select max(k) from b where k > 0 group by s)
  from (unpivot (select K, a.J from a) on k, j)
  select column_name from (summarize select K from a full join b using (k))
  select columns('^k') from (select K, v as k2 from a)
  select to_json(x), to_json(struct_pack(K)) from (select S, k as V, v from a) x, (select 1 as k)
  select to_json(a), to_json(b), count(*) from a left join b using (k) group by all
  select k as a, a from a
  select sum((i in (select (y * 2)::int * 1000 + floor(random() * 1000)::int from c))::int) from range(10000) r(i)
  select distinct k from (values (1, 1), (2, 2), (1, 3)) v(k, j) order by j desc limit 1
  select any_value((k, s) order by k, s), last([(k, s)] order by k, s)[1][1], first((k, s) order by k, s)::varchar from a
  select epoch_us(percentile_cont(0.5) within group (order by t + to_microseconds(k) desc)) from (select distinct timestamptz '2026-01-01 00:00:00+00' t, k from a where k in (1, 2))
  select mode(k order by p, k), mode(k order by p desc, k), mode(k order by r, k) from f
  select quantile_cont(if(k = 1, time '24:00', time '23:59:59.999999'), [0.5, 0.9, 0.95, 1]) from a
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
  select (select count(*) from b where max(a.k) not in (select k from c)) from a
  select cume_dist() over w, rank() over w from a window w as (order by k range between unbounded preceding and 1 following)
  select lag(k) over w, lead(k, 1000, -1) over w, count(*) over (w rows 3 preceding), sum(k) over () from e window w as (order by k)
  select k, lag(k, j) over w, lag(k, null) over w, lead(k ignore nulls) over w from a window w as (order by k, j)
  select k, sum(k) over (order by k rows between 2 preceding and 2 following exclude group) from a
  select k, lag(n) over (order by k), nth_value(n, 2) over (order by k desc rows 5 preceding) from (select k, lead(k) over (order by k) as n from a group by k)
  select k, (select max(n) from (select lag(b.k + a.k) over (order by b.k) as n from b)) from a
  select 'x' as label, upper(label), lower('x'), count(*) from a group by rollup (label) having label is null or count(*) > 1
  select sum(10000000000000000000000000000000000000 * (j < 2)::int)::varchar as total, avg(10000000000000000000000000000000000000 * (j < 2)::int) as mean from a
  pivot a on s, k > 1 using sum(v)::int, count(*) group by j
  from (pivot (select k, j from a where k > 100) on k using sum(k) group by j) t(z) where t.z > 0
  pivot a on s in (select s from b order by s desc), j in (1, 2) using count(*) group by k
  with t as (select k, j, s from a) pivot (pivot t on k using count(*) group by s, j) on j using sum("1") group by s
  pivot a join c on a.k = c.k on case when j in (1, 2) then 'on, x' else z end /* on */ using sum(y) group by s
  from a pivot (sum(j) for s in ('a', 'b') group by k) p join (pivot c on z using count(*) group by k) q on p.k = q.k
  select s, count(distinct k), count(distinct j) filter (k > 1), max(d), list(distinct k order by k) filter (j > 0) from a group by s
  select s, string_agg(distinct s || k, '-' order by s || k desc), count(distinct (k, j)) from a group by s
  select count(distinct k), median(k), mode(k), histogram(k), quantile_cont(k, [0.1]) from e
  select s, j, count(*), grouping(s), grouping(j, s), avg(k) from a group by cube (s, j)
  select s, j, count(distinct k), sum(k), median(v), grouping(j) from a group by grouping sets ((s), (s), (j), ())
  select s, count(distinct k), count(*) from e group by rollup (s)
  select count(*) from a group by grouping sets ((), ())
  select s, grouping(s), count(distinct k) from a group by s
  select median(k), median(v), median(s), median(d), quantile_disc(k, 0.3), quantile(v, [0.1, 0.9]), quantile_cont(k, 0.25), quantile_cont(v, [0.3, 0.77]), quantile_cont(d, 0.31), count(*) from a
  select percentile_cont(0.25) within group (order by k desc), percentile_disc(0.3) within group (order by s desc), quantile_disc(k, -0.2), median(k) filter (j > 2), quantile_cont(v::decimal(30,2), 0.33), quantile_cont(d::timestamptz, 0.4), quantile_disc(j, 1) from a
  select any_value(k), first(s), last(d), first(k) filter (j = 3), arbitrary(v), any_value({k: k, s: [s]}), first(to_days(j)), last(k::hugeint) from a
  select regr_count(k, j), regr_slope(k, j)::float, regr_r2(k, j)::float, regr_intercept(k, v)::float, regr_sxy(k, j)::float, product(j + 1), skewness(k)::float, fsum(v), arg_max_null(j, j), sem(k)::float from a
  select s, sum(v), sum(v) / sum(sum(v)) over (), (select max(k) from b), 1 from a group by all
  select (select max(x) from b where b.k = a.k), s, count(*) from a group by all
  select k, sum(v) over (), count(*) over (), median(k) over (), count(distinct s) over (), avg(k) filter (j > 1) over () from a
  select k, row_number() over (order by k), ntile(4) over (order by k), ntile(40) over (order by k) from a
  select k, rank() over w, dense_rank() over w, percent_rank() over w, cume_dist() over w, sum(v) over w, count(*) over w, count(s) over w, min(s) over w, max(d) over w, avg(j) over w from a window w as (order by k desc nulls first, j % 2)
  select k, j, rank() over (order by j), rank() over (order by k), sum(k) over (partition by s), max(k) over () from a
  select s.upper(), a.s.concat('x').lower(), k.sum(), list_transform([s], lambda x: x.upper()) from a group by s having s.length() > 0
  select p.*, unnest(p), unnest([{q: p, l: [1]}, null], recursive := true), p.* exclude (f) replace (3 as g) from (select {f: k, g: s} p from a)
  select unnest({m: max(k), n: {c: count(*)}}, max_depth := 2) from a
  select max(columns('k|j')), min(columns('(k)|j')) as "x\\1", count(columns(*)) from a where columns('^[kj]') > 0
  from (select coalesce(*columns('k|j')) as c, columns(* exclude (d, s) replace (k + 1 as k)), a.* like 'k%', columns(lambda c: c < 'k') from a) t where t.k_1 > 1
  select * exclude (a.k, b.s), columns(b.*) from a join b on a.k = b.k
  select (k, s) p, [(k, (j, 1))] q, count(*) from a group by all
  select k, (k, s) not in (select k, s from b) from a
  from a pivot (sum(j), count(*) as n for s in ('a', b, null) k in (1, 2) group by j)
  from (select k, j, s from a) pivot (coalesce(sum(j), 0) for s in ('a', 'b')) p(q) where q > 0
  pivot a on j in (0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23, null) using coalesce(sum(k), 7), count(*) group by s
  pivot (select k, j from a) on k in (1, 2) using sum(j)
  pivot a on j in (1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29, null) using coalesce(sum(k), 7), count(*), max(if(k > 9, 1, null)) group by s
  pivot (select k, k as j, s from e) on j in (1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29), s in ('a', b) using count(k)
  from (select k, j, s, v from a) t pivot (count(distinct v) for j in (1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29) s in ('a', null))
  pivot (select k, j as façon from a) on façon using sum(k)
  unpivot (select k, j from a) on sum(k), sum(j)
  select max(value) from (unpivot (select k, s from a) on rank() over (order by k))
  select d::TIMESTAMP, d, count(*) from a group by rollup (d::timestamp, d)
  select list_transform([k], lambda X: X + 1), k, count(*) from a group by rollup (list_transform([k], lambda x: x + 1), k)
  select sum(m.p), sum(m.P), max(o.p::int), max(o.P::int) from (select map {'p': k, 'P': j} m, json_object('p', k, 'P', j) o from a)
  select k p, k q, count(*) from a group by grouping sets ((p), (q))
  from a unpivot include nulls (n for name in (k, j))
  select * exclude (avg, std, q25, q50, q75), avg[:8], std[:8], q50 is null from (summarize a)
  summarize e
  describe select k, k from a
  select k, v from a asof left join (select k, x as v from b) t using (k, v)
  from (values ((select max(k) from a), 1), (2, (select count(*) from b))) t(p, q)
  select histogram(s), histogram(k, [0, 2]), histogram_exact(s, ['a']), histogram(k) filter (k > 9), mode(s) from a
  select j, any_value(k), first(s), last(d), first(k) filter (k > 9) from a group by j
  select j, first(k), last(k), count(distinct s) from (from a order by k) group by j
  select quantile_disc(k, 1e-7), quantile_cont(k, [0.00001::double])::float[], quantile_disc(k, -1e-7) from a
  select median(n) from (select *, if(row_number() over () <= 3, 1234567890123456.77, null) n from a)
  select mode() within group (order by j), mode() within group (order by j desc), mode() within group (order by s) filter (k > 1) from a
  with t as (select if(j < 2, '', if(j < 3, 'x', s || j)) s, (255 - j // 2)::utinyint n from a) from histogram_values(t, s, bin_count := 2) union all from histogram_values(t, n, technique := 'equi-height', bin_count := 1)
  select k, rank() over w, dense_rank() over w from a window w as (order by if(j % 2 = 0, to_days(k), to_hours(k * 24)))
  select first(s order by s collate nocase desc, s desc), last(null order by k), first(k order by k nulls first), last(s order by k, s) filter (k > 9) from a
  select first(t order by t, j, k) from (select s collate nocase as t, j, k from a where s ilike 'b' or s = 'c')
  select k, avg(p), arg_max(p, p), arg_min(h, (p, h)), arg_max_null(r, r), first(l order by r desc, l), len(approx_top_k(p, 9)) from f group by rollup (k)
  select arg_max(h, h), arg_min_nulls_last([h], [h]), approx_count_distinct(h), len(approx_top_k(h, 9)), approx_quantile(h, 0) is null, max_by(z, z) from (select h, (k % 2)::varchar::enum('1', '0') as z from f)
  select p, min(p) over w, max(p) over w, min([p]) over w, max({i: p}) over w from f window w as (order by p desc)
  select p, max(p) over (order by p) from f
  select avg(distinct n), sum(distinct h::uhugeint), skewness(distinct h)::float from f
  select s, k, grouping(k, s), median(k), quantile_disc(v, [0.2, 0.9]) filter (j > 1), count(distinct j), sum(k) from a group by cube (s, k)
  select k, median(k), count(*) from e group by rollup (k)
  select median(k) from a group by grouping sets ((), (s), ())
  select count(*) from (select median(k) m from a group by rollup (s, j) having m > 0 or grouping(j) = 0)
  select median(k), quantile_disc(k, 0.9), count(distinct k) from f group by p, [p], map([1], [r])
  select k, (select max(m) from (select median(x) m from b where b.k = a.k group by rollup (s))) from a
  select k, median(n) from (select k, j, count(*) n from a group by k, j) group by rollup (k)
  select s, j, k, grouping_id(j, s, j), grouping(k), median(v), mode(k order by k) from a group by grouping sets ((k), (j, s), (k, j), (), (s), (j, s), ())
  select j, k, median(v) from (select a.* from a join b using (k)) group by grouping sets ((j, k), (k), ())
  select k, median(j) from a group by grouping sets ((map([1], [s]), k), (k), ())
  select median([p]), quantile_disc({i: p}, 0.4), median(p) from f
  select count(*) from f join g on [f.w] = [g.w]
  select count(*) from f join g on {k: f.k, w: f.w} = {k: g.k, w: g.w}
  select k from a where k::decimal(38, 0) in (select v + 0.1 from a)`;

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
  from histogram(a, k + 1, 3)
  select k, row_number() over (), sum(k) over (rows unbounded preceding), ntile(7) over () from a
  select {k: k, s: s} p from a order by p desc
  select epoch(i) from (select if(j % 2 = 0, to_days(k), to_hours(k * 31)) i from a) order by i
  select epoch(i[1]) from (select [if(j % 2 = 0, to_days(k), to_hours(k * 31))] i from a) order by i
  select -k as k, j from a order by columns('^[kj]$') desc
  select j, k from a order by columns(a.*) desc
  select j, k from (select k, j from a) order by columns(* replace (-k as k))
  select j, k from (select s, k, j from a) t order by columns(* exclude (t.s))
  select distinct on (columns('^[js]$')) j, s, k from a order by columns('^[js]$'), k
  from generate_series((select min(d) from a), (select max(d) from a), interval 1 day)`;

const casesOf = (text: string, isOrdered: boolean) =>
  text
    .trim()
    .split(/\n */)
    .map((sql) => ({ sql, isOrdered }));

export const TRAPS: Case[] = [...casesOf(ANY_ORDER, false), ...casesOf(IN_ORDER, true)];
