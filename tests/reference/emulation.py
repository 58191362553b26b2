"""Instructions counted one at a time."""

from unicorn import UC_HOOK_CODE

from gatelearn.devices.emulation import Machine


def count_singly(device, image, rows):
    machine, counts = Machine(device, image, len(rows[0])), []

    def step(*_):
        counts[-1] += 1

    machine.core.hook_add(UC_HOOK_CODE, step)
    for row in rows:
        counts.append(0)
        machine.call(row)
    return counts
