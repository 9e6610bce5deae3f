import java.util.ArrayList;
import java.util.Scanner;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.WatchedEvent;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;

/**
 * JavaSessions COUNT HOSTS...: opens COUNT idle sessions of 15 s to each HOSTS, each with an
 * ephemeral node, and prints "open". When standard input closes, it waits until every session has
 * written to its node or has expired. Then it prints a line for each HOSTS: the number of sessions
 * that were ever disconnected, and the number that expired.
 */
public class JavaSessions {
    public static void main(String[] arguments) throws Exception {
        int count = Integer.parseInt(arguments[0]);
        var groups = new ArrayList<ArrayList<Session>>();
        for (int index = 1; index < arguments.length; index++) {
            var group = new ArrayList<Session>();
            while (group.size() < count) {
                group.add(new Session(arguments[index]));
            }
            groups.add(group);
        }
        System.out.println("open");
        new Scanner(System.in).hasNextLine();

        for (var group : groups) {
            int disconnected = 0;
            int expired = 0;
            for (var session : group) {
                expired += session.hasSurvived() ? 0 : 1;
                disconnected += session.wasDisconnected ? 1 : 0;
            }
            System.out.println(disconnected + " " + expired);
        }
    }

    private static class Session {
        private final CountDownLatch connected = new CountDownLatch(1);
        private final ZooKeeper client;
        private final String node;
        private volatile boolean wasDisconnected;

        Session(String hosts) throws Exception {
            client = new ZooKeeper(hosts, 15_000, this::onEvent);
            if (!connected.await(60, TimeUnit.SECONDS)) {
                throw new AssertionError("cannot connect to " + hosts);
            }
            node = client.create("/session-", null, ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.EPHEMERAL_SEQUENTIAL);
        }

        private void onEvent(WatchedEvent event) {
            switch (event.getState()) {
                case SyncConnected -> connected.countDown();
                case Disconnected -> wasDisconnected = true;
                default -> {}
            }
        }

        boolean hasSurvived() throws Exception {
            while (true) {
                try {
                    client.setData(node, null, -1);
                    return true;
                } catch (KeeperException.SessionExpiredException expired) {
                    return false;
                } catch (KeeperException.ConnectionLossException stillReconnecting) {
                    TimeUnit.MILLISECONDS.sleep(100);
                }
            }
        }
    }
}
