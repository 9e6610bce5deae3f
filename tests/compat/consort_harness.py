"""A pytest plugin that runs kazoo's server tests against `consort serve`.

CONSORT names the binary, CONSORT_PORTS lists 15 free ports, and CONSORT_SHARD=i/n picks every
n-th class of tests.
"""

import os
import subprocess
import types

import pytest
from kazoo.testing import KazooTestHarness, common

PORTS = [int(port) for port in os.environ["CONSORT_PORTS"].split(",")]
ServerInfo = common.ServerInfo


def on_reserved_ports(server_id, *rest):
    first = (server_id - 1) * 5
    return ServerInfo(server_id, *PORTS[first : first + 5], peer_type=rest[-1])


def launch_consort(args):
    """Takes the harness's java command, and moves its system properties into zoo.cfg."""
    zoo_cfg = args[-1]
    properties = [
        arg[2:].removeprefix("zookeeper.") for arg in args if arg.startswith("-D")
    ]
    listeners = ["clientPortAddress", "secureClientPortAddress", "admin.serverAddress"]
    with open(zoo_cfg, "a") as config:
        print(
            *properties,
            *(f"{key}=127.0.0.1" for key in listeners),
            sep="\n",
            file=config,
        )
    # The harness shows this file when a test fails.
    with open(os.path.join(os.path.dirname(zoo_cfg), "zookeeper.log"), "a") as log:
        return subprocess.Popen(
            [os.environ["CONSORT"], "serve", zoo_cfg], stdout=log, stderr=log
        )


def pytest_configure():
    os.environ.update(ZOOKEEPER_VERSION="3.9.5", ZOOKEEPER_CLASSPATH="unused")
    # With this set, the tests assume the server's version where they would otherwise ask for it.
    os.environ.pop("CI", None)
    common.ServerInfo = on_reserved_ports
    common.subprocess = types.SimpleNamespace(Popen=launch_consort)


def needs_a_server(item: pytest.Item) -> bool:
    # The gevent and eventlet modules repeat the same tests over other event loops.
    repeated = item.path.name in ("test_gevent_handler.py", "test_eventlet_handler.py")
    return (
        item.cls is not None and issubclass(item.cls, KazooTestHarness) and not repeated
    )


def pytest_collection_modifyitems(items):
    shard, shards = map(int, os.environ["CONSORT_SHARD"].split("/"))
    tests = list(filter(needs_a_server, items))
    classes = list(dict.fromkeys(test.cls for test in tests))[shard::shards]
    items[:] = [test for test in tests if test.cls in classes]
