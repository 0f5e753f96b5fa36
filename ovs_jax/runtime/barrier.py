"""A meeting point for hosts that may arrive hours apart."""

from jax._src import distributed  # JAX has no public barrier with a timeout.

_TIMEOUT_MS = 30 * 24 * 3600 * 1000


def wait_for_all_hosts(name: str) -> None:
    """Returns once every process of the cluster has called it with this name.

    A collective cannot do this, since on CPUs Gloo gives up on a peer after 30 seconds. A process
    that dies still ends the wait, because the coordinator misses its heartbeat.
    """
    client = distributed.global_state.client
    if client is not None:
        client.wait_at_barrier(name, _TIMEOUT_MS)
