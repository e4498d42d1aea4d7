"""The workloads on PySpark's RDD API. Arguments: workload, input, output, size. Prints the answer as JSON."""

import json
import sys
import time
from operator import add

from pyspark import SparkContext

workload, folder, output, size = sys.argv[1:]


def word_count(sc):
    counts = (
        sc.textFile(f"{folder}/text", 8)
        .flatMap(lambda line: line.split(" "))
        .map(lambda word: (word, 1))
        .reduceByKey(add, 8)
    )
    commonest = counts.takeOrdered(100, lambda pair: (-pair[1], pair[0]))
    return [counts.count(), commonest]


def sort(sc):
    sc.textFile(f"{folder}/lines", 8).sortBy(lambda line: line[:10], True, 8).saveAsTextFile(output)


def join(sc):
    def rows(name):
        return sc.textFile(f"{folder}/{name}", 8).map(lambda line: line.split(","))

    orders = rows("orders").map(lambda fields: (int(fields[1]), int(fields[2])))
    customers = rows("customers").map(lambda fields: (int(fields[0]), fields[2]))
    return sorted(orders.join(customers, 8).map(lambda row: (row[1][1], row[1][0])).reduceByKey(add, 8).collect())


def pagerank(sc):
    def shares(page):
        targets, rank = page[1]
        share = rank / len(targets)
        return [(to, share) for to in targets]

    edges = sc.textFile(f"{folder}/edges", 8).map(lambda line: tuple(map(int, line.split(" "))))
    links = edges.groupByKey(8).mapValues(list).cache()
    ranks = links.mapValues(lambda _: 1.0)
    for _ in range(10):
        ranks = links.join(ranks, 8).flatMap(shares).reduceByKey(add, 8).mapValues(lambda total: 0.15 + 0.85 * total)
    return ranks.takeOrdered(10, lambda pair: -pair[1])


def empty_tasks(sc):
    return sc.parallelize(range(int(size)), int(size)).count()


def small_jobs(sc):
    return sum(sc.parallelize([job, 1], 2).reduce(add) for job in range(int(size)))


with SparkContext(appName=workload) as context:
    start = time.perf_counter()
    answer = globals()[workload.replace("-", "_")](context)
    print("seconds of work:", time.perf_counter() - start, file=sys.stderr)
    print(json.dumps(answer))
