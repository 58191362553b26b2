"""The cocotb tests that `test_bus` runs inside Icarus. They read their job from job.json."""

import ctypes
import json
import logging
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp, AxiStreamBus, AxiStreamSink, AxiStreamSource

JOB = json.loads(Path("job.json").read_text())
TIMEOUT = {"timeout_time": 100, "timeout_unit": "us"}
CONTROL, STATUS, FIRST_INPUT = 0, 4, 16
START, RESET, BUSY, DONE = 1, 4, 1, 2


def stalls(seed):
    """Bursts without a stall, with a few, and with so many that every register fills."""
    generator = random.Random(seed)
    while True:
        share = generator.choice([0, 0.3, 0.9])
        yield from (generator.random() < share for _ in range(generator.randint(4, 24)))


async def reset(dut):
    dut.aresetn.value = 0
    Clock(dut.aclk, 10, "ns").start(start_high=False)
    await RisingEdge(dut.aclk)  # one edge must be enough
    dut.aresetn.value = 1
    logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)


async def check_held(clock, valid, ready, *payload):
    """AXI lets no source withdraw or change a transfer that waits."""
    waiting = None
    while True:
        await RisingEdge(clock)
        now = [str(signal.value) for signal in (valid, *payload)]
        assert waiting in (None, now)
        waiting = now if valid.value and not ready.value else None


@cocotb.test(**TIMEOUT)
async def axis(dut):
    await reset(dut)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.aclk)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.aclk)
    source.set_pause_generator(stalls(1))
    sink.set_pause_generator(stalls(2))
    cocotb.start_soon(
        check_held(dut.aclk, dut.m_axis_tvalid, dut.m_axis_tready, dut.m_axis_tdata, dut.m_axis_tuser)
    )
    for frame in JOB["frames"]:
        await source.send(bytes.fromhex(frame))
    for number, expected in enumerate(JOB["answers"]):
        frame = await sink.recv()
        assert [frame.tdata.hex(), frame.tuser] == expected, number
    await source.wait()
    sink.clear_pause_generator()
    sink.pause = False
    await ClockCycles(dut.aclk, 30)
    assert sink.empty()

    if frames := JOB["at_full_rate"]:  # without stalls, a beat is taken on every clock
        source.clear_pause_generator()
        source.pause = False
        for frame in frames:
            await source.send(bytes.fromhex(frame))
        while not source.idle():
            await RisingEdge(dut.aclk)
            assert dut.s_axis_tready.value


@cocotb.test(**TIMEOUT)
async def axi_lite(dut):
    await reset(dut)
    master = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.aclk)
    writes, reads = master.write_if, master.read_if
    channels = writes.aw_channel, writes.w_channel, writes.b_channel, reads.ar_channel, reads.r_channel
    cocotb.start_soon(
        check_held(dut.aclk, dut.s_axi_rvalid, dut.s_axi_rready, dut.s_axi_rdata, dut.s_axi_rresp)
    )
    cocotb.start_soon(check_held(dut.aclk, dut.s_axi_bvalid, dut.s_axi_bready, dut.s_axi_bresp))

    async def write(offset, value):
        return (await master.write(offset, value.to_bytes(4, "little"))).resp

    if JOB["is_slow"]:  # so it is still busy at the next write
        assert await write(CONTROL, START) == AxiResp.OKAY
        assert [await write(CONTROL, START), await write(FIRST_INPUT, 1)] == [AxiResp.SLVERR] * 2
        assert await master.read_dwords(STATUS, 1) + await master.read_dwords(FIRST_INPUT, 1) == [BUSY, 0]
        assert await write(CONTROL, RESET) == AxiResp.OKAY
        await ClockCycles(dut.aclk, 50)
        assert await master.read_dword(STATUS) == 0

    for seed, channel in enumerate(channels):
        generator = random.Random(seed)
        channel.set_pause_generator(iter(lambda generator=generator: generator.random() < 0.4, None))
    assert await write(STATUS, DONE) == AxiResp.SLVERR
    if JOB["unmapped"]:
        assert [await write(JOB["unmapped"], 0), (await master.read(JOB["unmapped"], 4)).resp] == [
            AxiResp.SLVERR
        ] * 2
    await write(FIRST_INPUT, 0x1234)
    await master.write(FIRST_INPUT + 1, b"\x05")  # one strobe of four
    assert await master.read_dword(FIRST_INPUT) == 0x0534

    # The header's own functions drive the bus, from a thread.
    responses = set()
    read = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint32)(resume(master.read_dword))
    store = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_uint32)(
        lambda *both: responses.add(resume(write)(*both))
    )
    found = (ctypes.c_int64 * (len(JOB["outputs"]) + 1000))()
    library = ctypes.CDLL(str(Path("driver.so").absolute()))
    count = await bridge(lambda: library.drive(read, store, found))()
    assert (found[:count], responses) == (JOB["outputs"], {AxiResp.OKAY})
