import java.util.concurrent.TimeUnit;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** A Flink job that counts slowly for ever. Each of its checkpoints is recorded in ZooKeeper. */
public class EndlessJob {
    public static void main(String[] arguments) throws Exception {
        var environment = StreamExecutionEnvironment.getExecutionEnvironment();
        environment.fromSequence(0, Long.MAX_VALUE).map(EndlessJob::slowly).sinkTo(new DiscardingSink<>());
        environment.execute();
    }

    private static Long slowly(Long number) throws InterruptedException {
        TimeUnit.MILLISECONDS.sleep(100);
        return number;
    }
}
