"""How a process joins a cluster."""

import signal

import pytest

from ovs_jax import InputError
from ovs_jax.runtime.devices import Cluster, join
from tests.support import finish, loopback_pair

JOINS_AND_WAITS = """
import sys
import time
from ovs_jax.cli.process import configure_process
from ovs_jax.cli.running import run
from ovs_jax.runtime.devices import Cluster, join

def wait():
    configure_process("waiter")
    join(Cluster(coordinator=sys.argv[1], processes=1, process=0))
    print("joined", flush=True)
    for _ in range(200):
        time.sleep(0.1)

sys.exit(run("waiter", wait))
"""


@pytest.fixture
def options(monkeypatch):
    """Stands in for `jax.distributed.initialize`, and holds the options that it was given."""
    given = {}
    monkeypatch.setattr("jax.distributed.initialize", lambda *_, **named: given.update(named))
    return given


@pytest.mark.jax_interfaces
def test_sigterm_ends_a_process_that_has_joined_a_cluster(tmp_path, script):
    (tmp_path / "waiter.py").write_text(JOINS_AND_WAITS)
    process = script(tmp_path / "waiter.py", loopback_pair()[0][1])
    assert any("joined" in line for line in process.stdout)
    process.send_signal(signal.SIGTERM)
    assert "interrupted" in finish(process, 130)


@pytest.mark.parametrize(
    ("coordinator", "bound"),
    [("node1:1234", None), ("localhost:1234", "localhost:1234"), ("127.0.0.1:9", "127.0.0.1:9")],
)
def test_the_coordinator_listens_everywhere_unless_it_is_on_loopback(options, coordinator, bound):
    join(Cluster(coordinator=coordinator, processes=2, process=0))
    assert options["coordinator_bind_address"] == bound


def test_a_coordinator_without_a_port_is_refused(options):
    with pytest.raises(InputError, match="HOST:PORT"):
        join(Cluster(coordinator="node1", processes=2, process=0))


@pytest.mark.parametrize(("tasks", "only_these_gpus"), [("2", []), ("8", None)])
def test_a_slurm_task_keeps_all_gpus_if_it_has_a_node_to_itself(
    options, monkeypatch, tasks, only_these_gpus
):
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", "2")
    monkeypatch.setenv("SLURM_NTASKS", tasks)
    join(Cluster(distributed=True))
    assert options["local_device_ids"] == only_these_gpus
