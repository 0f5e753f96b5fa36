"""Devices and hosts: the only code that knows `pmap` and `jax.distributed`."""

import collections
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ovs_jax.errors import InputError

T = TypeVar("T")
AXIS = "devices"


@dataclass(frozen=True)
class Cluster:
    """How this process finds the others. A TPU pod or a Slurm job needs only `distributed`."""

    distributed: bool = False
    coordinator: str | None = None  # host:port of process 0.
    processes: int | None = None
    process: int | None = None


def join(cluster: Cluster) -> None:
    """Connect to the other processes, if there are any. This comes before any other use of JAX."""
    by_hand = (cluster.coordinator, cluster.processes, cluster.process)
    if by_hand == (None, None, None):
        if cluster.distributed:
            try:
                jax.distributed.initialize()
            except ValueError as error:
                raise InputError(
                    "no cluster found; give --coordinator, --num_processes and --process_id"
                ) from error
        return
    if cluster.coordinator is None or cluster.processes is None or cluster.process is None:
        raise InputError("--coordinator, --num_processes and --process_id go together")
    if not 0 <= cluster.process < cluster.processes:
        raise InputError(f"--process_id must be from 0 to {cluster.processes - 1}")
    jax.distributed.initialize(
        *by_hand,
        cluster_detection_method="deactivate",
        coordinator_bind_address=cluster.coordinator,
    )


def host_shard(cluster: Cluster) -> slice:
    """This host's share of any list of jobs. It then leaves the cluster, so that no host waits for a slower one."""
    join(cluster)
    share = slice(jax.process_index(), None, jax.process_count())
    jax.distributed.shutdown()
    return share


def on_all_devices(function: Callable[..., T], *, donate: bool = False) -> Callable[..., T]:
    """`function` on every device of every host. Arguments and results gain a leading axis of this host's devices."""
    return jax.pmap(function, AXIS, donate_argnums=0 if donate else ())


def inference_devices() -> tuple[jax.Device, ...]:
    """The devices that one clip may use: this host's, unless the caller has chosen one."""
    chosen = jax.default_device.value
    return tuple(jax.local_devices(backend=chosen)) if isinstance(chosen, str | None) else (chosen,)


def on_accelerator() -> bool:
    """Whether a clip's work runs on a GPU or a TPU."""
    return inference_devices()[0].platform != "cpu"


def on_devices(function: Callable[..., T], devices: tuple[jax.Device, ...]) -> Callable[..., T]:
    """`function` on some of this host's devices. Its first argument and its result gain a leading axis of them."""
    return jax.pmap(function, in_axes=(0, None), devices=devices)


def to_host_async(results: Iterable[Any], behind: int = 2) -> Iterator[Any]:
    """Results on a device as NumPy arrays, each read once `behind` more are under way, so that it never runs dry."""
    pending: collections.deque[Any] = collections.deque()
    for result in results:
        pending.append(jax.copy_to_host_async(result))
        if len(pending) > behind:
            yield jax.tree.map(np.asarray, pending.popleft())
    yield from (jax.tree.map(np.asarray, result) for result in pending)


def scatter(tree: T) -> T:
    """Put row i of every array on this host's device i."""
    return jax.device_put(
        tree, NamedSharding(Mesh(np.array(jax.local_devices()), AXIS), PartitionSpec(AXIS))
    )


def replicate(tree: T) -> T:
    """A copy on each of this host's devices."""
    return scatter(
        jax.tree.map(
            lambda leaf: np.broadcast_to(leaf, (jax.local_device_count(), *np.shape(leaf))), tree
        )
    )


def first_copy(tree: T) -> T:
    """This host's first device's part, as NumPy arrays."""
    return jax.tree.map(
        lambda leaf: np.array(leaf.addressable_shards[0].data).reshape(leaf.shape[1:]), tree
    )


def local_copies(tree: T) -> T:
    """This host's devices' parts, stacked, as NumPy arrays."""
    return jax.tree.map(np.asarray, tree)


def gather_json(value: Any) -> list[Any]:
    """Every host's value, for anything that JSON can hold."""
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    longest = int(np.max(gather(np.int32(len(data)))))
    rows = gather(np.pad(data, (0, longest - len(data)), constant_values=ord(" ")))
    return [json.loads(row.tobytes()) for row in np.reshape(rows, (-1, longest))]


def gather(tree: Any) -> Any:
    """Every host's arrays, stacked on a new first axis."""
    return multihost_utils.process_allgather(tree)
