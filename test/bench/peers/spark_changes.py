"""One change to an Iceberg table, in Spark's SQL, so that all its work is in the JVM.

    spark-submit spark_changes.py WORK CHANGES
"""
import sys
import time

from pyspark.sql import SparkSession

work, changes = sys.argv[1:]
columns = ["id", "lsn", "customer", "placed", "total", "status", "note"]
statements = {
    "merge": f"""merge into lake.db.orders t using parquet.`{changes}` s on t.id = s.id
        when matched and s.lsn > t.lsn and s.op = 'D' then delete
        when matched and s.lsn > t.lsn then update set {", ".join(f"{each} = s.{each}" for each in columns)}
        when not matched and s.op <> 'D' then insert ({", ".join(columns)}) values ({", ".join(f"s.{each}" for each in columns)})""",
    "delete": "delete from lake.db.orders where customer % 100 = 7",
    "compact": "call lake.system.rewrite_data_files('db.orders')",
}
spark = SparkSession.builder.getOrCreate()
began = time.monotonic()
spark.sql(statements[work]).collect()
print(f"seconds of work: {time.monotonic() - began}", file=sys.stderr)
spark.stop()
