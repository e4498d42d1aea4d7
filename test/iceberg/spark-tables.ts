// Tables for Spark to make and Flintwork to read. Each has a column `id`.
import { duck } from "../api/sql/folder.ts";
import type { Peers } from "./peers.ts";

export interface SparkTable {
  make(peers: Peers, name: string): Promise<unknown>;
  /** Tags and branches to read too. */
  readonly versions?: readonly string[];
}

const BY_POSITION = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read'";

function script(text: string, versions?: readonly string[]): SparkTable {
  return { make: (peers, name) => peers.sql(name, text), versions };
}

export const SPARK_TABLES: Record<string, SparkTable> = {
  version_1: script(`
    create table $t (id int, city string) using iceberg partitioned by (city) tblproperties ('format-version' = 1);
    insert into $t values (1, 'Oslo'), (2, null), (3, 'Lima'), (4, 'Oslo');
    alter table $t replace partition field city with truncate(2, id); insert into $t values (5, 'Oslo'), (6, 'Pune');
    delete from $t where id = 4`),

  upgraded: script(`
    create table $t (id int, city string) using iceberg tblproperties ('format-version' = 1);
    insert into $t values (1, 'Oslo'), (2, 'Lima');
    alter table $t set tblproperties ('format-version' = 2, ${BY_POSITION}); delete from $t where id = 1`),

  positions: script(`
    create table $t (id long, shop int, text string) using iceberg partitioned by (shop)
      tblproperties (${BY_POSITION}, 'write.parquet.row-group-size-bytes' = 2000, 'write.delete.granularity' = 'partition');
    insert into $t select id, id % 3, md5(string(id)) from range(900); insert into $t select id, 0, 'more' from range(900, 910);
    delete from $t where id % 5 = 1; alter table $t set tblproperties ('write.delete.granularity' = 'file');
    update $t set text = 'mended' where id between 440 and 450; call system.rewrite_manifests('$t')`),

  // Few, many and consecutive positions are each stored in another way, and a file has more than 65,536 rows.
  vectors: script(`
    create table $t (id int, shop int) using iceberg partitioned by (shop) tblproperties (${BY_POSITION});
    insert into $t select id, id div 270000 from range(270010); delete from $t where id in (5, 270001);
    alter table $t set tblproperties ('format-version' = 3);
    delete from $t where (id < 65536 and id % 50 <> 5) or id between 65540 and 262200 or id in (262300, 269999)`),

  equalities: {
    async make(peers, name) {
      const remove = async (rows: string, ids: string, columns: string[], partition = "") => {
        const path = `${peers.path(name)}/data/${columns.join("-")}.parquet`;
        await duck(`copy (${rows}) to '${path}' (format parquet, field_ids {${ids}})`);
        await peers.call("add_equality_deletes", `db.${name}`, path, columns, partition);
      };
      await peers.sql(
        name,
        `
        create table $t (id int, shop int, sku string, size int) using iceberg partitioned by (shop);
        insert into $t values (1, 1, 'p', 1), (2, 1, 'p', 2), (3, 1, null, 1), (4, 2, 'p', 1), (5, 2, 'q', 1), (6, 1, 'q', null)`,
      );
      await remove("from (values ('p', 1), (null, 1)) t(sku, size)", "sku: 3, size: 4", ["sku", "size"], "shop=1");
      await peers.sql(name, "insert into $t values (7, 1, 'p', 1); alter table $t drop partition field shop");
      await remove("select 5 as id", "id: 1", ["id"]);
      await peers.sql(name, "alter table $t rename column sku to code; alter table $t alter column id type long");
    },
  },

  evolved: script(
    `
    create table $t (id int, old string, price decimal(6, 2), ratio float, who struct<first: string, last: string>,
      lines array<struct<n: int, sku: string>>, stock map<string, struct<n: int>>) using iceberg partitioned by (bucket(4, id));
    insert into $t values (-7, 'gone', -1.5, 0.1, struct('a', 'b'), array(struct(1, 'p'), null), map('k', struct(1), 'l', null)),
      (8, null, null, null, null, null, null), (9, '', 0, 0, struct(null, null), array(), map());
    alter table $t create tag early; alter table $t drop column old; alter table $t add column old string first;
    alter table $t alter column id type long; alter table $t alter column price type decimal(22, 2);
    alter table $t alter column ratio type double; alter table $t rename column who.first to held;
    alter table $t rename column who.last to first; alter table $t alter column lines.element.n type long;
    alter table $t drop column lines.element.sku; alter table $t add column stock.value.since date;
    insert into $t values ('new', 1099511627776, 12345678901234567890.12, 0.1, struct('c', 'd'), array(struct(2)), map('k', struct(1, date '2026-01-05')))`,
    ["early"],
  ),

  transforms: script(`
    create table $t (id long, n int, text string, price decimal(20, 2), day date, placed timestamp, local timestamp_ntz, \`a b\` string)
      using iceberg partitioned by (bucket(9, id), truncate(100, n), bucket(9, text), truncate(1, text), bucket(9, price),
        truncate(25, price), month(day), bucket(9, day), hour(placed), year(local), \`a b\`);
    insert into $t values (9007199254740993, -101, '😀 ok', -1.28, date '1969-12-31', timestamp '1969-12-31 23:30:00', timestamp_ntz '1969-01-01 00:00:00', '/=%'),
      (-2, 100, 'abcde', 1.28, date '2024-02-29', timestamp '2026-01-05 10:00:00.000001', timestamp_ntz '2026-12-31 23:59:59', ''),
      (3, 0, '', 0, date '1970-01-01', timestamp '1970-01-01 00:00:00', timestamp_ntz '1970-01-01 00:00:00', 'null'),
      (4, null, null, null, null, null, null, null)`),

  types: {
    async make(peers, name) {
      await peers.sql(
        name,
        `create table $t (id int, yes boolean, x double, wide decimal(38, 5), day date, placed timestamp, bytes binary)
        using iceberg partitioned by (yes, x, wide, day, placed, bytes)`,
      );
      await peers.call("add_column", `db.${name}`, "u", "uuid", null);
      await peers.call("add_column", `db.${name}`, "pair", "fixed[2]", null);
      await peers.sql(
        name,
        `insert into $t values
        (1, true, double('NaN'), -999999999999999999999999999999999.99999, date '0001-01-01', timestamp '9999-12-31 23:59:59.999999', x'ff00', 'ffffffff-0000-4000-8000-000000000001', x'0102'),
        (2, false, -0.5, 0.00001, date '2026-01-05', timestamp '1900-01-01 00:00:00', x'', '00000000-0000-4000-8000-000000000002', x'ffff');
        insert into $t (id) values (3)`,
      );
    },
  },

  defaults: {
    async make(peers, name) {
      await peers.sql(
        name,
        "create table $t (id int) using iceberg tblproperties ('format-version' = 3); insert into $t values (1)",
      );
      await peers.call("add_column", `db.${name}`, "city", "string", "it's");
      await peers.call("add_column", `db.${name}`, "day", "date", "2026-01-05");
      await peers.call("add_column", `db.${name}`, "price", "decimal(6, 2)", "1.50");
      await peers.sql(name, "insert into $t values (2, null, null, 2)");
    },
  },

  imported: {
    async make(peers, name) {
      const [rows, folder] = [
        "select i::int as id, [{n: i::int}] as lines, date '2026-01-05' + (i % 2)::int as day from range(4) t(i)",
        `${peers.folder}/plain`,
      ];
      await duck(`copy (${rows}) to '${folder}' (format parquet, partition_by day)`);
      await peers.sql(
        name,
        `
        create table $t (id int, lines array<struct<n: int>>, day date) using iceberg partitioned by (day);
        call system.add_files('$t', '\`parquet\`.\`${folder}\`'); alter table $t rename column lines.element.n to count`,
      );
    },
  },

  branches: script(
    `
    create table $t (id int) using iceberg tblproperties ('write.metadata.compression-codec' = 'gzip', 'write.manifest.compression-codec' = 'zstd');
    insert into $t values (1); alter table $t create tag one; alter table $t create branch trial;
    alter table $t set tblproperties ('write.manifest.compression-codec' = 'snappy'); insert into $t.branch_trial values (2);
    alter table $t set tblproperties ('write.manifest.compression-codec' = 'uncompressed');
    alter table $t add column note string; insert into $t values (3, 'x')`,
    ["one", "trial"],
  ),

  empty: script("create table $t (id int) using iceberg"),
};
