import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URLEncoder;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.cache.CuratorCacheListener;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.ServiceInstanceBuilder;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException.BadVersionException;
import org.apache.zookeeper.data.Stat;

/** What applications use Curator for. */
public class Recipes extends Failover {
    static final String PROVIDERS = "/dubbo/org.example.Greeter/providers";

    public static void main(String[] args) {
        new Recipes().run(args);
    }

    @Override
    void play(String scenario) throws Exception {
        switch (scenario) {
            case "lock" -> {
                lock();
                await("the lock's containers go", () -> clients.get(0).checkExists().forPath("/locks") == null);
            }
            case "election" -> election();
            case "registry" -> registry();
            case "configuration" -> configuration();
            case "publish" -> publish();
            case "optimistic" -> optimistic();
            default -> throw new IllegalArgumentException(scenario);
        }
    }

    void election() throws Exception {
        List<LeaderLatch> latches = new ArrayList<>();
        for (CuratorFramework client : clients) {
            var latch = new LeaderLatch(client, "/master", "candidate-" + latches.size());
            latches.add(latch);
            latch.start();
            await("it stands", () -> latch.getOurPath() != null);
        }
        // The master's own member dies, so it must stand down until it has reconnected.
        await("a master", latches.get(0)::hasLeadership);
        throughFailover((client, round) -> catchUp(clients.get(client)));
        while (!latches.isEmpty()) {
            await("a master", () -> latches.stream().anyMatch(LeaderLatch::hasLeadership));
            var masters = latches.stream().filter(LeaderLatch::hasLeadership).toList();
            check(masters.size() == 1, "one master");
            for (LeaderLatch latch : latches) {
                await("agreement", () -> latch.getLeader().getId().equals(masters.get(0).getId()));
            }
            masters.get(0).close();
            latches.removeAll(masters);
        }
    }

    /** Registers as Spring Cloud and Dubbo do. */
    static ServiceDiscovery<Void> register(CuratorFramework client, String id) throws Exception {
        ServiceInstanceBuilder<Void> instance = ServiceInstance.builder();
        var discovery = ServiceDiscoveryBuilder.builder(Void.class)
                .client(client)
                .basePath("/services")
                .thisInstance(instance.name("greeter").id(id).address(id).port(8080).build())
                .build();
        discovery.start();
        String url = "dubbo://" + id + ":20880/org.example.Greeter?methods=hello&side=provider";
        client.create().creatingParentsIfNeeded().withMode(CreateMode.EPHEMERAL)
                .forPath(PROVIDERS + "/" + URLEncoder.encode(url, UTF_8));
        return discovery;
    }

    /** An instance in a process of its own, which lives until it is killed or its parent ends. */
    public static class Doomed {
        public static void main(String[] args) throws Exception {
            register(connect(args[0], 10_000), "doomed");
            System.in.read();
            System.exit(1);
        }
    }

    void registry() throws Exception {
        register(clients.get(0), "survivor");
        var spring = register(clients.get(1), "consumer").serviceCacheBuilder().name("greeter").build();
        spring.start();
        var dubbo = CuratorCache.build(clients.get(0), PROVIDERS);
        dubbo.start();
        String classpath = System.getProperty("java.class.path");
        Process doomed = new ProcessBuilder("java", "-Djdk.net.hosts.file=hosts", "-cp", classpath, "Recipes$Doomed", servers).start();
        await("three instances", () -> spring.getInstances().size() == 3 && dubbo.size() == 1 + 3);

        throughFailover((client, round) -> catchUp(clients.get(client)));
        check(clients.get(2).getChildren().forPath(PROVIDERS).size() == 3, "no live instance is dropped");
        doomed.destroyForcibly();
        await("two instances", () -> spring.getInstances().size() == 2 && dubbo.size() == 1 + 2);
        check(spring.getInstances().stream().noneMatch(i -> i.getId().equals("doomed")), "it left Spring Cloud");
        check(dubbo.stream().noneMatch(node -> node.getPath().contains("doomed")), "it left Dubbo");
    }

    /** Hands `seen` the text of each node under `path` that appears or changes. */
    static void follow(CuratorFramework client, String path, Consumer<String> seen) {
        var cache = CuratorCache.build(client, path);
        cache.listenable().addListener(CuratorCacheListener.builder().forCreatesAndChanges((old, node) -> {
            if (!node.getPath().equals(path)) {
                seen.accept(new String(node.getData(), UTF_8));
            }
        }).build());
        cache.start();
    }

    void configuration() throws Exception {
        List<Integer> seen = new CopyOnWriteArrayList<>();
        clients.get(1).create().creatingParentsIfNeeded().forPath("/config/limit", "0".getBytes(UTF_8));
        follow(clients.get(0), "/config", text -> seen.add(Integer.parseInt(text)));
        int last = throughFailover((client, round) -> {
            if (client == 1) {
                clients.get(1).setData().forPath("/config/limit", ("" + round).getBytes(UTF_8));
            } else {
                catchUp(clients.get(client));
            }
        }).get(1);
        await("the last value", () -> seen.contains(last));
        check(seen.equals(seen.stream().sorted().toList()), "values in order: " + seen);
    }

    void publish() throws Exception {
        clients.get(0).create().forPath("/topic");
        List<List<String>> inboxes = new ArrayList<>();
        for (CuratorFramework client : clients) {
            List<String> inbox = new CopyOnWriteArrayList<>();
            inboxes.add(inbox);
            follow(client, "/topic", inbox::add);
        }
        var rounds = throughFailover((client, round) -> clients.get(client).create()
                .withProtection()
                .withMode(CreateMode.PERSISTENT_SEQUENTIAL)
                .forPath("/topic/message-", (client + "/" + round).getBytes(UTF_8)));
        List<String> sent = IntStream.range(0, CLIENTS).boxed()
                .flatMap(client -> IntStream.rangeClosed(1, rounds.get(client)).mapToObj(n -> client + "/" + n))
                .toList();
        for (List<String> inbox : inboxes) {
            await("every message", () -> inbox.containsAll(sent));
            check(inbox.size() == sent.size(), "no message twice");
        }
    }

    /** The node holds a counter per client, so each can tell whether an unanswered write took. */
    void optimistic() throws Exception {
        clients.get(0).create().forPath("/counters", new byte[4 * CLIENTS]);
        for (CuratorFramework client : clients) {
            catchUp(client);
        }
        var stat = new Stat();
        var rounds = throughFailover((client, round) -> {
            while (true) {
                var read = new Stat();
                var counters = ByteBuffer.wrap(clients.get(client).getData().storingStatIn(read).forPath("/counters"));
                int own = counters.getInt(4 * client);
                if (own == round) {
                    return;
                }
                check(own == round - 1, "no update is lost");
                try {
                    byte[] updated = counters.putInt(4 * client, round).array();
                    clients.get(client).setData().withVersion(read.getVersion()).forPath("/counters", updated);
                    return;
                } catch (BadVersionException overtaken) {
                    continue;
                }
            }
        });
        catchUp(clients.get(0));
        clients.get(0).getData().storingStatIn(stat).forPath("/counters");
        check(stat.getVersion() == IntStream.range(0, CLIENTS).map(rounds::get).sum(), "one version per update");
    }
}
