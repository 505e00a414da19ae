"""A Ray cluster on loopback, to try `seedswarm join --ray`. Needs the `ray` extra.

It prints its address. Then each line of input sets how many one-CPU machines it has, and their end stops it.
Ray keeps its token in ~/.ray/auth_token, unless RAY_AUTH_TOKEN gives one; join with RAY_AUTH_MODE=token.
"""

import os
import sys
import tempfile

# Ray reads these as it is imported. The first keeps it on loopback.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

from ray._private.node import Node
from ray.cluster_utils import Cluster

# With the dashboard and usage statistics off, Ray's API server would still ask cloud metadata addresses
# where it is running. Nothing here needs it; deleting it first fails if Ray has renamed it.
del Node.start_api_server
Node.start_api_server = lambda self, **options: None

SMALL = {"num_gpus": 0, "memory": 2 << 30, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}

with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    # Its files, and the address that `auto` finds, are kept apart from any other cluster's.
    os.environ["RAY_TMPDIR"] = folder
    cluster, machines = Cluster(), []
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False, **SMALL)
        print(cluster.address, flush=True)
        for line in sys.stdin:
            while len(machines) < int(line):
                machines.append(cluster.add_node(num_cpus=1, **SMALL))
            while len(machines) > int(line):
                cluster.remove_node(machines.pop())
            print(len(machines), "machines", flush=True)
    finally:
        cluster.shutdown()
