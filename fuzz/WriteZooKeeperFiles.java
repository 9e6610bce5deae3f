import static org.apache.zookeeper.ZooDefs.Ids.CREATOR_ALL_ACL;
import static org.apache.zookeeper.ZooDefs.Ids.OPEN_ACL_UNSAFE;

import java.io.File;
import java.net.InetSocketAddress;
import java.util.List;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.Op;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;

/** Has a ZooKeeper server write a small, varied data directory into the one argument. */
public class WriteZooKeeperFiles {
    public static void main(String[] arguments) throws Exception {
        System.setProperty("zookeeper.extendedTypesEnabled", "true");
        System.setProperty("zookeeper.preAllocSize", "8");
        var dir = new File(arguments[0]);
        var server = new ZooKeeperServer(dir, dir, 2000);
        var port = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 10);
        port.startup(server);

        var client = new ZooKeeper("127.0.0.1:" + port.getLocalPort(), 40000, event -> {});
        client.addAuthInfo("digest", "alice:password".getBytes());
        var data = "count=2,bytes=-1=;countHardLimit=2".getBytes();
        var quota = "/zookeeper/quota/a";
        for (var path : List.of("/a", quota, quota + "/zookeeper_limits", quota + "/zookeeper_stats")) {
            client.create(path, data, OPEN_ACL_UNSAFE, CreateMode.PERSISTENT);
        }
        client.create("/a/e-", null, OPEN_ACL_UNSAFE, CreateMode.EPHEMERAL_SEQUENTIAL);
        client.create("/c", null, OPEN_ACL_UNSAFE, CreateMode.CONTAINER);
        client.create("/t", null, OPEN_ACL_UNSAFE, CreateMode.PERSISTENT_WITH_TTL, null, 60000);
        server.takeSnapshot();
        client.setACL("/a", CREATOR_ALL_ACL, -1);
        client.multi(List.of(
                Op.check("/a", 0),
                Op.create("/a/m", null, OPEN_ACL_UNSAFE, CreateMode.PERSISTENT),
                Op.setData("/a/m", data, 0),
                Op.delete("/c", 0)));
        client.close();
        port.shutdown();
        System.exit(0);
    }
}
