"""The faults that a chaos run injects.

Each is a function that returns a Recovery, or None if it found no target. To add a fault, write the
function and give it a weight here.
"""

from tests.chaos.faults import load, machines, processes

# Every schedule depends on what these break.
CENTRAL = {
    processes.kill_scheduler: 2,
    processes.freeze_leader: 2,
    processes.crash_database: 1,
    machines.step_database_clock: 2,
    machines.fill_database_disk: 1,
    machines.cut_off_scheduler: 1,
}
# The canary's schedule depends on nothing that these break.
PERIPHERAL = {
    processes.kill_attempt: 3,
    processes.freeze_attempt: 3,
    processes.freeze_machine: 2,
    processes.power_cut: 1,
    processes.kill_node: 2,
    processes.replace_node: 2,
    processes.freeze_node: 1,
    processes.kill_fork_server: 1,
    processes.kill_chromium: 2,
    processes.kill_driver: 1,
    processes.crash_redis: 1,
    processes.freeze_redis: 1,
    processes.wipe_redis: 1,
    processes.evict_frontier_key: 1,
    machines.step_other_clock: 1,
    machines.fill_archive_disk: 1,
    machines.fill_node_disk: 1,
    machines.cut_off_node: 1,
    machines.cut_node_from_schedulers: 1,
    machines.cut_from_redis: 1,
    load.costly_page: 1,
    load.hanging_page: 1,
    load.crowd_of_callers: 2,
}
# After these, a site may see more than its limit: Redis forgot the window, or packets were delayed.
MAY_EXCEED_LIMIT = {processes.wipe_redis, machines.cut_off_node}
