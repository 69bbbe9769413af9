import java.util.List;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

/**
 * Runs jobs on a local Spark, set up by system properties. A job is one of:
 *
 * <pre>
 * stream BROKERS TOPIC QUERY TABLE   the query reads the view `topic`
 * scan TABLE FORMAT FOLDER           the format noop reads every value and keeps none
 * sql STATEMENT
 * </pre>
 */
public class SparkJobs {
  public static void main(String[] args) throws Exception {
    SparkSession spark = SparkSession.builder().getOrCreate();
    Jobs.serve(
        parts ->
            switch (parts.get(0)) {
              case "stream" -> stream(spark, parts);
              case "sql" -> () -> spark.sql(parts.get(1)).collectAsList();
              default -> scan(spark, parts);
            });
  }

  private static AutoCloseable stream(SparkSession spark, List<String> parts) throws Exception {
    spark
        .readStream()
        .format("kafka")
        .option("kafka.bootstrap.servers", parts.get(1))
        .option("kafka.max.poll.records", 5000)
        .option("subscribe", parts.get(2))
        .option("startingOffsets", "earliest")
        .load()
        .createOrReplaceTempView("topic");
    var query =
        spark
            .sql(parts.get(3))
            .writeStream()
            .format("iceberg")
            .option("checkpointLocation", "checkpoints/" + parts.get(4))
            .option("distribution-mode", "none")
            .option("fanout-enabled", true)
            .trigger(Trigger.AvailableNow())
            .toTable(parts.get(4));
    return query::awaitTermination;
  }

  private static AutoCloseable scan(SparkSession spark, List<String> parts) {
    var writer = spark.table(parts.get(1)).write().format(parts.get(2)).mode("overwrite");
    return () -> writer.save(parts.get(3));
  }
}
