# The scenario adds the connect string and the directories. Flink's ZooKeeper client keeps its defaults.
high-availability.type: zookeeper
execution.checkpointing.interval: 1s

# Both processes run on one machine, on ports that the system picks.
jobmanager.rpc.address: localhost
jobmanager.bind-host: localhost
rest.address: localhost
rest.bind-address: localhost
rest.bind-port: 0
taskmanager.host: localhost
taskmanager.bind-host: localhost

# Flink's start scripts work these out. PyPI's package of the libraries does not have the scripts.
taskmanager.cpu.cores: 1
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.task.heap.size: 128m
taskmanager.memory.task.off-heap.size: 0m
taskmanager.memory.managed.size: 16m
taskmanager.memory.network.min: 16m
taskmanager.memory.network.max: 16m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
