"""Faults of clocks, disks and the network."""

from functools import partial

from tests.chaos.deployment import CLOCK_STEP, DATABASE_ADDRESS, REDIS_ADDRESS
from tests.chaos.faults.recovery import Recovery
from tests.chaos.network import EVERYONE

SECONDS = (2, 15)


def step_database_clock(run):
    return step(run, run.pick([run.cluster.database_clock]))


def step_other_clock(run):
    """Step a node's clock, or that of a scheduler whose database is on another machine."""
    return step(run, run.pick(run.cluster.clocks.values()))


def step(run, clock):
    if clock is None:
        return None
    clock.step(seconds := run.random.choice([-CLOCK_STEP, CLOCK_STEP]))
    return Recovery([clock], partial(clock.step, -seconds), run.random.uniform(*SECONDS))


def fill_archive_disk(run):
    return fill(run, run.cluster.archive_disk)


def fill_node_disk(run):
    node = run.pick(run.nodes)
    return node and fill(run, run.cluster.disks[node], node)


def fill_database_disk(run):
    """PostgreSQL exits if it cannot write its log. Its service manager would start it again."""
    database, disk = run.cluster.database, run.cluster.database_disk
    if not (recovery := fill(run, disk, database or run.cluster.schedulers[0])) or not database:
        return recovery

    def free_and_restart():
        disk.free()
        database.revive()

    recovery.apply = free_and_restart
    return recovery


def fill(run, disk, *owners):
    """The disk's owners are not killed meanwhile, since they could not start again."""
    if not all(map(run.is_available, [disk, *owners])):
        return None
    disk.fill()
    return Recovery([disk, *owners], disk.free, run.random.uniform(*SECONDS))


def cut_off_node(run):
    return cut(run, run.nodes, [EVERYONE])


def cut_node_from_schedulers(run):
    return cut(run, run.nodes, [run.cluster.hosts[each].address for each in run.cluster.schedulers])


def cut_from_redis(run):
    return cut(run, [*run.nodes, *run.cluster.schedulers], [REDIS_ADDRESS])


def cut_off_scheduler(run):
    others = [EVERYONE, DATABASE_ADDRESS] if run.cluster.database else [EVERYONE]
    return cut(run, run.cluster.schedulers, [run.random.choice(others)])


def cut(run, services, others):
    """Drop the packets between one of the services and the other addresses, one way or both."""
    network = run.cluster.network
    if not (host := run.pick(run.cluster.hosts[each] for each in services)):
        return None
    outward = [(host.address, other) for other in others]
    inward = [(other, host.address) for other in others]
    pairs = run.random.choice([outward, inward, outward + inward])
    network.cut(pairs)
    return Recovery([host], partial(network.heal, pairs), run.random.uniform(*SECONDS))
