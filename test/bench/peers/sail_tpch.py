"""The same queries in Sail, through Spark Connect. Its server runs in this process."""

from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession
from spark_tpch import print_answers

server = SparkConnectServer(ip="127.0.0.1", port=0)
server.start()
try:
    _, port = server.listening_address
    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
    print_answers(spark)
    spark.stop()
finally:
    server.stop()
