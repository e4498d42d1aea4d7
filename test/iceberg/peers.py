"""Spark and PyIceberg, for tests to ask. Each line of input is a call, and gets a line of output.

    python peers.py ICEBERG_JAR WAREHOUSE
"""
import json
import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

import pyarrow
import pyarrow.parquet
from py4j.protocol import Py4JJavaError
from pyiceberg.table import StaticTable
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.sql import SparkSession

jar, warehouse = sys.argv[1:]
# Java inherits the standard output, and may write to it.
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
spark = SparkSession.builder.master("local[1]").config(map={
    "spark.driver.extraClassPath": jar,
    "spark.driver.host": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.log.level": "OFF",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.warehouse.dir": warehouse,
    "spark.sql.defaultCatalog": "lake",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "hadoop",
    "spark.sql.catalog.lake.warehouse": warehouse,
    "spark.sql.catalog.lake.cache-enabled": "false",
}).getOrCreate()
iceberg = spark._jvm.org.apache.iceberg
catalog = iceberg.hadoop.HadoopCatalog(spark._jsc.hadoopConfiguration(), warehouse)
every_snapshot = getattr(iceberg.rest, "RESTCatalogProperties$SnapshotMode").ALL


def java_table(name):
    return catalog.loadTable(iceberg.catalog.TableIdentifier.parse(name))


def python_table(name):
    return StaticTable.from_metadata(java_table(name).operations().current().metadataFileLocation())


def sql(statements):
    """Gives the last one's rows."""
    return [[list(row) for row in spark.sql(each).collect()] for each in statements][-1]


def save(query, path):
    pyarrow.parquet.write_table(spark.sql(query).toArrow(), path)


def save_by_pyiceberg(name, path):
    pyarrow.parquet.write_table(python_table(name).scan().to_arrow(), path)


def ids_by_pyiceberg(name, filters):
    table = python_table(name)
    return [sorted(table.scan(row_filter=each, selected_fields=("id",)).to_arrow()["id"].to_pylist()) for each in filters]


def add_column(name, column, kind, default):
    """For the types and the defaults that Spark's SQL cannot give."""
    kind = iceberg.types.Types.fromPrimitiveString(kind)
    update = java_table(name).updateSchema()
    if default is None:
        update.addColumn(column, kind).commit()
    else:
        update.addColumn(column, kind, iceberg.expressions.Expressions.lit(default).to(kind)).commit()


def add_equality_deletes(name, path, columns, partition):
    """Spark writes none itself."""
    table = java_table(name)
    ids = spark.sparkContext._gateway.new_array(spark._jvm.int, len(columns))
    for index, column in enumerate(columns):
        ids[index] = table.schema().findField(column).fieldId()
    builder = iceberg.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(ids).withPath(path)
    builder.withRecordCount(pyarrow.parquet.read_metadata(path).num_rows).withFileSizeInBytes(Path(path).stat().st_size)
    if partition:
        builder.withPartitionPath(partition)
    table.newRowDelta().addDeletes(builder.build()).commit()


class RestCatalog(BaseHTTPRequestHandler):
    """Only the routes are here. Iceberg's own code parses each commit, checks it and applies it."""

    def do_GET(self):
        self.answer(lambda namespace, table: iceberg.rest.CatalogHandlers.loadTable(catalog, table, every_snapshot))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        self.answer(lambda namespace, table: self.update(table, body) if table else self.create(namespace, json.loads(body)))

    def update(self, table, body):
        request = iceberg.rest.requests.UpdateTableRequestParser.fromJson(body)
        return iceberg.rest.CatalogHandlers.updateTable(catalog, table, request)

    def create(self, namespace, asked):
        schema = iceberg.SchemaParser.fromJson(json.dumps(asked["schema"]))
        spec = iceberg.PartitionSpecParser.fromJson(schema, json.dumps(asked["partition-spec"]))
        request = iceberg.rest.requests.CreateTableRequest.builder().withName(asked["name"]).withSchema(schema)
        request.withPartitionSpec(spec).setProperties(asked["properties"])
        return iceberg.rest.CatalogHandlers.createTable(catalog, namespace, request.build())

    def answer(self, handle):
        parts = [unquote(part) for part in urlparse(self.path).path.split("/")[3:]]
        status, body = 200, "{}"
        try:
            if parts:
                table = iceberg.catalog.TableIdentifier.parse(f"{parts[0]}.{parts[2]}") if len(parts) > 2 else None
                namespace = iceberg.catalog.TableIdentifier.parse(f"{parts[0]}.any").namespace()
                body = iceberg.rest.responses.LoadTableResponseParser.toJson(handle(namespace, table))
        except (Py4JJavaError, CapturedException) as error:
            kind = re.search(r"\w+Exception|$", str(error))[0]
            status = {"NoSuchTableException": 404, "CommitFailedException": 409, "AlreadyExistsException": 409}.get(kind, 400)
            body = json.dumps({"error": {"type": kind, "message": str(error)[:500], "code": status}})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def serve_rest():
    server = HTTPServer(("127.0.0.1", 0), RestCatalog)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


for line in sys.stdin:
    name, *arguments = json.loads(line)
    try:
        reply = {"value": globals()[name](*arguments)}
    except Exception as error:
        reply = {"error": f"{type(error).__name__}: {error}"[:3000]}
    print(json.dumps(reply, default=str), file=replies, flush=True)
