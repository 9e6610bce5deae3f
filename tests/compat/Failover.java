import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.ExponentialBackoffRetry;

/** Three Curator clients, the first on the leader. Arguments: scenario, connect string, leader. */
abstract class Failover {
    static final int PATIENCE_SECONDS = 120;
    static final int CLIENTS = 3;
    static final int ROUNDS = 15;

    interface Work {
        void round(int client, int round) throws Exception;
    }

    final List<CuratorFramework> clients = new ArrayList<>();
    String servers;

    abstract void play(String scenario) throws Exception;

    void run(String[] args) {
        try {
            servers = args[1];
            while (clients.size() < CLIENTS) {
                CuratorFramework client = connect(servers, 30_000);
                String state = client.getZookeeperClient().getZooKeeper().toString();
                if (clients.isEmpty() && !state.contains(args[2])) {
                    client.close();
                } else {
                    clients.add(client);
                }
            }
            List<Long> sessions = sessions();
            play(args[0]);
            check(sessions.equals(sessions()), "every session survives");
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    static CuratorFramework connect(String servers, int sessionMs) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.builder()
                .connectString(servers)
                .namespace("app")
                .sessionTimeoutMs(sessionMs)
                .retryPolicy(new ExponentialBackoffRetry(50, 20, 1000))
                .build();
        client.start();
        check(client.blockUntilConnected(PATIENCE_SECONDS, TimeUnit.SECONDS), "a client connects");
        return client;
    }

    private List<Long> sessions() throws Exception {
        List<Long> ids = new ArrayList<>();
        for (CuratorFramework client : clients) {
            ids.add(client.getZookeeperClient().getZooKeeper().getSessionId());
        }
        return ids;
    }

    static void check(boolean holds, String what) {
        if (!holds) {
            throw new AssertionError("expected: " + what);
        }
    }

    static void await(String what, Callable<Boolean> holds) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS);
        while (!holds.call()) {
            check(System.nanoTime() < deadline, what);
            Thread.sleep(10);
        }
    }

    /** Keeps every client at work before, during and after the kill. Returns each one's rounds. */
    AtomicIntegerArray throughFailover(Work work) throws Exception {
        var rounds = new AtomicIntegerArray(CLIENTS);
        var stop = new AtomicBoolean();
        var threads = Executors.newCachedThreadPool();
        List<Future<?>> workers = new ArrayList<>();
        for (int i = 0; i < CLIENTS; i++) {
            int client = i;
            workers.add(threads.submit(() -> {
                while (!stop.get()) {
                    work.round(client, rounds.get(client) + 1);
                    rounds.incrementAndGet(client);
                    Thread.sleep(2);
                }
                return null;
            }));
        }
        awaitProgress(rounds, workers);
        System.out.println("kill the leader");
        check(System.in.read() != -1, "the leader is killed");
        awaitProgress(rounds, workers);
        stop.set(true);
        for (Future<?> worker : workers) {
            worker.get(PATIENCE_SECONDS, TimeUnit.SECONDS);
        }
        return rounds;
    }

    private static void awaitProgress(AtomicIntegerArray rounds, List<Future<?>> workers)
            throws Exception {
        for (int i = 0; i < CLIENTS; i++) {
            int client = i, goal = rounds.get(i) + ROUNDS;
            await("progress", () -> rounds.get(client) >= goal || workers.get(client).isDone());
        }
    }

    /** A read may be stale, unless it follows a write by the same session. */
    void catchUp(CuratorFramework client) throws Exception {
        client.setData().forPath("/");
    }

    void lock() throws Exception {
        var holders = new AtomicInteger();
        throughFailover((client, round) -> {
            var mutex = new InterProcessMutex(clients.get(client), "/locks/one");
            check(mutex.acquire(PATIENCE_SECONDS, TimeUnit.SECONDS), "the lock comes free");
            check(holders.incrementAndGet() == 1, "one holder");
            catchUp(clients.get(client));
            holders.decrementAndGet();
            mutex.release();
        });
    }
}
