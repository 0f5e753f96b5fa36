"""Devices and hosts. Only this module and `barrier` know `pmap` and `jax.distributed`."""

import collections
import json
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ovs_jax.errors import InputError
from ovs_jax.runtime.streams import prefetch

T = TypeVar("T")
AXIS = "devices"  # The name of `pmap`'s axis.
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|\[::1\]")


@dataclass(frozen=True)
class Cluster:
    """How this process finds the others. A TPU pod or a Slurm job needs only `distributed`."""

    distributed: bool = False
    coordinator: str | None = None  # host:port of process 0.
    processes: int | None = None
    process: int | None = None


def join(cluster: Cluster) -> None:
    """Connects to the other processes, if there are any. This must precede any other use of JAX."""
    by_hand = (cluster.coordinator, cluster.processes, cluster.process)
    if by_hand == (None, None, None):
        if cluster.distributed:
            _join_detected_cluster()
        return
    if cluster.coordinator is None or cluster.processes is None or cluster.process is None:
        raise InputError("--coordinator, --num_processes and --process_id go together")
    if not 0 <= cluster.process < cluster.processes:
        raise InputError(f"--process_id must be from 0 to {cluster.processes - 1}")
    host, _, port = cluster.coordinator.rpartition(":")
    if not host or not port.isdecimal():
        raise InputError(f"--coordinator must be HOST:PORT, not {cluster.coordinator!r}")
    # A machine's own name often resolves to loopback there, so process 0 listens on every
    # interface, unless the job is plainly on one machine.
    bind_address = cluster.coordinator if _LOOPBACK.fullmatch(host) else None
    jax.distributed.initialize(
        *by_hand, cluster_detection_method="deactivate", coordinator_bind_address=bind_address
    )


def _join_detected_cluster() -> None:
    # JAX gives a Slurm task one GPU, even if it has a node to itself. An empty list hides none.
    tasks = os.environ.get("SLURM_NTASKS")
    has_whole_node = tasks is not None and tasks == os.environ.get("SLURM_STEP_NUM_NODES")
    uses_all_gpus = has_whole_node and "JAX_LOCAL_DEVICE_IDS" not in os.environ
    try:
        jax.distributed.initialize(local_device_ids=[] if uses_all_gpus else None)
    except ValueError as error:
        advice = "give --coordinator, --num_processes and --process_id"
        raise InputError(f"no cluster found; {advice}") from error


def host_shard(cluster: Cluster) -> slice:
    """Returns this host's share of any list of jobs.

    The host then leaves the cluster, so that none waits for a slower one.
    """
    join(cluster)
    shard = slice(jax.process_index(), None, jax.process_count())
    jax.distributed.shutdown()
    return shard


def inference_devices() -> tuple[jax.Device, ...]:
    """Returns the devices that one clip may use: this host's, unless the caller has chosen one."""
    chosen = jax.default_device.value
    if isinstance(chosen, str | None):
        return tuple(jax.local_devices(backend=chosen))
    return (chosen,)


def on_accelerator() -> bool:
    """Tells whether a clip's work runs on a GPU or a TPU."""
    return inference_devices()[0].platform != "cpu"


def pmap_all(function: Callable[..., T], *, donate: bool = False) -> Callable[..., T]:
    """Maps a function over every device of every host.

    Its arguments and results gain a leading axis of this host's devices. With `donate`, it may
    overwrite its first argument.
    """
    return jax.pmap(function, AXIS, donate_argnums=0 if donate else ())


def pmap_local(function: Callable[..., T], devices: tuple[jax.Device, ...]) -> Callable[..., T]:
    """Maps a function of a batch and of shared variables over some of this host's devices."""
    return jax.pmap(function, in_axes=(0, None), devices=devices)


def prefetch_on_device(items: Iterable[T], ahead: int = 2) -> Generator[T, None, None]:
    """Prefetches items that JAX computes. The other thread uses the caller's default device."""
    device = jax.default_device.value
    iterator = iter(items)

    def fetch() -> T:
        with jax.default_device(device):
            return next(iterator)

    return prefetch(iter(fetch, object()), ahead)


def to_host_async(results: Iterable[Any], lag: int = 2) -> Iterator[Any]:
    """Yields results as NumPy arrays, `lag` results late, so that the device always has work."""
    pending: collections.deque[Any] = collections.deque()
    for result in results:
        pending.append(jax.copy_to_host_async(result))
        if len(pending) > lag:
            yield to_numpy(pending.popleft())
    yield from map(to_numpy, pending)


def to_numpy(tree: T) -> T:
    """Copies arrays to the host. For a result of `pmap_all`, that is this host's devices' rows."""
    return jax.tree.map(np.asarray, tree)


def scatter(tree: T) -> T:
    """Puts row i of every array on this host's device i."""
    mesh = Mesh(np.array(jax.local_devices()), AXIS)
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec(AXIS)))


def replicate(tree: T) -> T:
    """Puts a copy of every array on each of this host's devices."""

    def repeat(leaf: Any) -> np.ndarray:
        return np.broadcast_to(leaf, (jax.local_device_count(), *np.shape(leaf)))

    return scatter(jax.tree.map(repeat, tree))


def unreplicate(tree: T) -> T:
    """Returns the row of this host's first device, as NumPy arrays."""

    def first_row(leaf: jax.Array) -> np.ndarray:
        return np.array(leaf.addressable_shards[0].data).reshape(leaf.shape[1:])

    return jax.tree.map(first_row, tree)


def gather(tree: Any) -> Any:
    """Returns every host's arrays, stacked on a new first axis."""
    return multihost_utils.process_allgather(tree)


def gather_json(value: Any) -> list[Any]:
    """Returns every host's value, for anything that JSON can hold."""
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    longest = int(np.max(gather(np.int32(len(text)))))
    padded = np.pad(text, (0, longest - len(text)), constant_values=ord(" "))
    rows = np.reshape(gather(padded), (-1, longest))
    return [json.loads(row.tobytes()) for row in rows]
