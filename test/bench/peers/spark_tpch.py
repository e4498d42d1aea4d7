"""The same queries in Spark SQL, with its default plans. Python only passes the text on."""

import datetime
import json
import pathlib
import sys

from pyspark.sql import SparkSession


def plain(value):
    return f"{value}T00:00:00.000Z" if isinstance(value, datetime.date) else float(value)


def print_answers(spark):
    tables, queries = (pathlib.Path(argument) for argument in sys.argv[1:3])
    for table in tables.iterdir():
        spark.read.parquet(str(table)).createOrReplaceTempView(table.name)
    answers = [[list(row) for row in spark.sql(query.read_text()).collect()] for query in sorted(queries.iterdir())]
    print(json.dumps(answers, default=plain))


if __name__ == "__main__":
    print_answers(SparkSession.builder.config("spark.sql.catalogImplementation", "in-memory").getOrCreate())
