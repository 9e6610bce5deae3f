import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.api.CuratorWatcher;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.Watcher.Event.EventType;

/** ZooKeeper's 3.4 client, which is also what ZkClient and Curator 4.0 speak through. */
public class OldClient extends Failover {
    public static void main(String[] args) {
        new OldClient().run(args);
    }

    @Override
    void play(String scenario) throws Exception {
        var moved = clients.get(0);
        var changed = new CountDownLatch(1);
        CuratorWatcher watcher = event -> {
            if (event.getType() == EventType.NodeDataChanged) {
                changed.countDown();
            }
        };
        moved.create().withMode(CreateMode.EPHEMERAL).forPath("/mine");
        moved.getData().usingWatcher(watcher).forPath("/mine");
        lock();
        clients.get(1).inTransaction()
                .check().withVersion(0).forPath("/mine").and()
                .setData().forPath("/mine", new byte[1]).and()
                .commit();
        check(changed.await(PATIENCE_SECONDS, TimeUnit.SECONDS), "the watch fires");
    }
}
