import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.StreamSupport;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** The workloads on Spark's RDD API. Arguments: workload, input, output, size. Prints the answer as JSON. */
public final class SparkWorkloads {
  private interface Order<T> extends Comparator<T>, Serializable {}

  public static void main(String[] args) {
    SparkConf conf = new SparkConf()
        .setAppName(args[0])
        .set("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
        .registerKryoClasses(new Class<?>[] {int[].class});
    try (JavaSparkContext sc = new JavaSparkContext(conf)) {
      long start = System.nanoTime();
      Object answer = switch (args[0]) {
        case "word-count" -> wordCount(sc, args[1]);
        case "sort" -> sort(sc, args[1], args[2]);
        case "join" -> join(sc, args[1]);
        case "pagerank" -> pageRank(sc, args[1]);
        case "empty-tasks" -> emptyTasks(sc, Integer.parseInt(args[3]));
        case "small-jobs" -> smallJobs(sc, Integer.parseInt(args[3]));
        default -> throw new IllegalArgumentException(args[0]);
      };
      System.err.println("seconds of work: " + (System.nanoTime() - start) / 1e9);
      System.out.println(json(answer));
    }
  }

  private static Object wordCount(JavaSparkContext sc, String input) {
    JavaPairRDD<String, Integer> counts = sc.textFile(input + "/text", 8)
        .flatMap(line -> Arrays.asList(line.split(" ")).iterator())
        .mapToPair(word -> new Tuple2<>(word, 1))
        .reduceByKey(Integer::sum, 8);
    Order<Tuple2<String, Integer>> commonestFirst =
        (a, b) -> a._2().equals(b._2()) ? a._1().compareTo(b._1()) : b._2().compareTo(a._2());
    List<Tuple2<String, Integer>> commonest = counts.takeOrdered(100, commonestFirst);
    return List.of(counts.count(), commonest);
  }

  private static Object sort(JavaSparkContext sc, String input, String output) {
    sc.textFile(input + "/lines", 8).sortBy(line -> line.substring(0, 10), true, 8).saveAsTextFile(output);
    return null;
  }

  private static Object join(JavaSparkContext sc, String input) {
    JavaPairRDD<Integer, Long> orders = sc.textFile(input + "/orders", 8).mapToPair(line -> {
      String[] fields = line.split(",");
      return new Tuple2<>(Integer.parseInt(fields[1]), Long.parseLong(fields[2]));
    });
    JavaPairRDD<Integer, String> customers = sc.textFile(input + "/customers", 8).mapToPair(line -> {
      String[] fields = line.split(",");
      return new Tuple2<>(Integer.parseInt(fields[0]), fields[2]);
    });
    List<Tuple2<String, Long>> totals = orders.join(customers, 8)
        .mapToPair(row -> new Tuple2<>(row._2()._2(), row._2()._1()))
        .reduceByKey(Long::sum, 8)
        .collect();
    return totals.stream().sorted(Comparator.comparing(total -> total._1())).toList();
  }

  private static Object pageRank(JavaSparkContext sc, String input) {
    JavaPairRDD<Integer, int[]> links = sc.textFile(input + "/edges", 8)
        .mapToPair(line -> {
          String[] fields = line.split(" ");
          return new Tuple2<>(Integer.parseInt(fields[0]), Integer.parseInt(fields[1]));
        })
        .groupByKey(8)
        .mapValues(targets -> StreamSupport.stream(targets.spliterator(), false).mapToInt(to -> to).toArray())
        .cache();
    JavaPairRDD<Integer, Double> ranks = links.mapValues(targets -> 1.0);
    for (int iteration = 0; iteration < 10; iteration++) {
      ranks = links.join(ranks, 8)
          .flatMapToPair(page -> {
            int[] targets = page._2()._1();
            Double share = page._2()._2() / targets.length;
            List<Tuple2<Integer, Double>> shares = new ArrayList<>(targets.length);
            for (int to : targets) shares.add(new Tuple2<>(to, share));
            return shares.iterator();
          })
          .reduceByKey(Double::sum, 8)
          .mapValues(sum -> 0.15 + 0.85 * sum);
    }
    Order<Tuple2<Integer, Double>> highestFirst = (a, b) -> b._2().compareTo(a._2());
    return ranks.takeOrdered(10, highestFirst);
  }

  private static Object emptyTasks(JavaSparkContext sc, int tasks) {
    return sc.parallelize(IntStream.range(0, tasks).boxed().toList(), tasks).count();
  }

  private static Object smallJobs(JavaSparkContext sc, int jobs) {
    int total = 0;
    for (int job = 0; job < jobs; job++) total += sc.parallelize(List.of(job, 1), 2).reduce(Integer::sum);
    return total;
  }

  /** No string in an answer needs escaping, and a list already prints as a JSON array. */
  private static String json(Object value) {
    if (value instanceof Tuple2<?, ?> pair) return json(List.of(pair._1(), pair._2()));
    if (value instanceof List<?> list) return list.stream().map(SparkWorkloads::json).toList().toString();
    return value instanceof String ? "\"" + value + "\"" : String.valueOf(value);
  }
}
