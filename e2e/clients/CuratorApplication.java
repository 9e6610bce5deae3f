import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * CuratorApplication HOSTS: an application on Curator's defaults, which runs until it is killed.
 *
 * <p>In each round it waits until it leads, writes a value, waits until its cache has that value,
 * and prints "round N". It exits on an unhandled error, on a lost session, and if Curator replaces
 * its connect string.
 */
public class CuratorApplication {
    private static final String SETTING = "/curator/settings/round";

    public static void main(String[] arguments) {
        try {
            run(arguments[0]);
        } catch (Exception error) {
            fail("a request failed", error);
        }
    }

    private static void run(String hosts) throws Exception {
        CuratorFramework curator = CuratorFrameworkFactory.newClient(hosts, new ExponentialBackoffRetry(1000, 3));
        curator.getUnhandledErrorListenable().addListener((message, error) -> fail("unhandled error: " + message, error));
        curator.getConnectionStateListenable().addListener((client, state) -> {
            System.out.println(state);
            if (state == ConnectionState.LOST) {
                fail("the session was lost", null);
            }
        });
        curator.start();

        var latch = new LeaderLatch(curator, "/curator/leader");
        latch.start();
        var cache = CuratorCache.build(curator, "/curator/settings");
        cache.start();

        for (int round = 0; ; round++) {
            latch.await();
            byte[] value = Integer.toString(round).getBytes(UTF_8);
            curator.create().orSetData().creatingParentContainersIfNeeded().forPath(SETTING, value);
            do {
                TimeUnit.MILLISECONDS.sleep(100);
            } while (cache.get(SETTING).filter(node -> Arrays.equals(node.getData(), value)).isEmpty());

            String hostsInUse = curator.getZookeeperClient().getCurrentConnectionString();
            if (!hostsInUse.equals(hosts)) {
                fail("the connect string became " + hostsInUse, null);
            }
            System.out.println("round " + round);
        }
    }

    private static void fail(String what, Throwable cause) {
        new AssertionError(what, cause).printStackTrace();
        System.exit(1);
    }
}
