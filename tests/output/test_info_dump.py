"""What `info` and `dump` print."""

import re
import struct
import subprocess

import pytest

from kit import pt
from kit.perfdata import Clock, Misc, Record, c_string, padded, u32, u64
from kit.pt_recording import PID, Config, PtRecording


def rows(info):
    """The labelled lines of `info`."""
    return dict(re.findall(r"^  (\S.{15}) (.*)", info, re.MULTILINE))


def info_of(hwtrace, data):
    info = hwtrace("info", "-i", data.write(hwtrace.home / "perf.data"))
    return {label.strip(): value for label, value in rows(info).items()}


def test_info_tells_the_set_up(hwtrace):
    config = Config(mtc=True, mtc_period=3, cyc=True, ptwrite=True, return_compression=False,
                    tsc_ctc_ratio=(308, 2), nominal_ratio=37, clock=Clock(1 << 30, 31, 5),
                    snapshot=True, filter="filter 0x1000/0x20@/a b", cpu_model=(6, 142, 10))
    assert info_of(hwtrace, PtRecording(config, cpus=(0, 3))).items() >= {
        "Container": "perf.data file",
        "Host": "testhost",
        "Architecture": "x86_64",
        "CPUs": "4 online of 4",
        "Kind": "Intel PT",
        "Mode": "snapshots, per CPU",
        "Switches": "of all threads",
        "Time": "TSC at 2000.000 MHz (mult 1073741824, shift 31, zero 5)",
        "Features": "branches, TSC, MTC, CYC, PTWRITE",
        "MTC period": "2^3 crystal ticks",
        "TSC to crystal": "308/2",
        "Nominal ratio": "37",
        "CPU model": "6/142/10",
        "Address filter": "filter 0x1000/0x20@/a b",
    }.items()


def test_info_on_a_trace_without_time(hwtrace):
    info = info_of(hwtrace, PtRecording(Config(tsc=False)))
    assert info["Time"] == "none: recorded without TSC packets"
    assert info["Mode"] == "full trace, per thread"


def test_nominal_ratio_falls_back_to_the_tsc_rate(hwtrace):
    config = Config(nominal_ratio=0, clock=Clock(mult=round(2**31 / 2.394), shift=31))
    assert info_of(hwtrace, PtRecording(config))["Nominal ratio"] == "24"


def test_info_adds_up_losses(hwtrace):
    data = PtRecording()
    data.lost(PID, 5, time=2_000_000_003)
    data.lost(PID, 7, time=1_000_000_000)
    for flags in (0, 1, 1, 4):
        data.aux(PID, 0, 8, flags, time=1_500_000_000)
    data.sideband(Record.LOST_SAMPLES, u64(9), PID)
    assert info_of(hwtrace, data).items() >= {
        "First": "1.000000000 s",
        "Last": "2.000000003 s",
        "AUX": "4",
        "Trace": "the buffer was full 2 times",
        "Partial trace": "1 fragment with gaps",
        "Records": "12",
        "Samples": "9",
    }.items()


def test_dump_offsets_lead_to_the_records(hwtrace, home):
    data = PtRecording()
    data.comm(PID, "late", time=9)
    data.auxtrace(pt.psb() + pt.tnt("TN"), tid=PID, reference=0x77)
    data.comm(PID, "early", time=1)
    contents = data.write(home / "perf.data").read_bytes()

    dump = hwtrace("dump")
    listed = re.findall(r"^(0x\w+) \[(0x\w+)\]: .*?PERF_RECORD_(\w+)", dump, re.MULTILINE)
    assert [name for _, _, name in listed] == [
        "ID_INDEX", "TIME_CONV", "AUXTRACE_INFO", "COMM", "AUXTRACE", "COMM"]
    for offset, size, name in listed:
        kind, _, stored_size = struct.unpack_from("<IHH", contents, int(offset, 16))
        assert (kind, stored_size) == (Record[name], int(size, 16))
    assert re.search(r"late.*ref: 0x77  idx: 0  tid: 100  cpu: -1.* PSB.*TNT TN.*early", dump, re.S)


def test_dump_of_a_raw_trace(hwtrace):
    trace = pt.psb() + pt.tsc(0x1234)
    dump = hwtrace("dump", "-i", "-", "--raw", "pt", stdin=trace)
    assert re.search(rf"{len(pt.psb()):08x}: .* TSC 0x1234\n", dump)


def every_kind_of_sideband():
    data = PtRecording(cpus=(0,))
    data.comm(PID, "a b", exec=True)
    data.fork(101, PID, tid=102)
    data.mmap(PID, "/old", 0x1000, 0x2000)
    data.mmap2(PID, "/a b", 0x4000, 0x1000, 0x3000, inode=77, prot=3)
    data.mmap2(PID, "/id", 0x8000, 0x1000, build_id=bytes(range(16)))
    data.itrace_start(PID)
    data.aux(PID, 0x10, 0x20, 7)
    data.switch(PID, out=False)
    data.sideband(Record.SWITCH, b"", PID, misc=Misc.SWITCH_OUT | Misc.PREEMPTED)
    data.switch_cpu_wide((PID, PID), (101, 102), time=0, cpu=0)
    data.sideband(Record.KSYMBOL, u64(0xffffffffc0000000) + u32(64, 1) + c_string("bpf_prog"), PID)
    data.sideband(Record.AUX_OUTPUT_HW_ID, u64(0x10), PID)
    namespaces, cgroup = 16, 19
    data.sideband(namespaces, u32(PID, PID) + u64(7, *range(1, 15)), PID)
    data.sideband(cgroup, u64(3) + c_string("/group"), PID)
    poke = u64(0xffffffff81000000) + struct.pack("<HH", 2, 18) + bytes(range(20))
    data.sideband(Record.TEXT_POKE, padded(poke), PID, misc=Misc.KERNEL)
    data.exit(101, tid=102)
    return data


def record_texts(dump):
    """Of the kernel's records, with the lines that continue them."""
    pattern = r"PERF_RECORD_(?!ID_INDEX|TIME_CONV|AUXTRACE|SAMPLE).*\n(?:(?:\t\t| {12}\w).*\n)*"
    return sorted(re.findall(pattern, dump))


def test_records_are_in_perfs_words(hwtrace, perf612, home):
    every_kind_of_sideband().write(home / "perf.data")
    ours = record_texts(hwtrace("dump"))
    assert len(ours) == 17
    assert ours == record_texts(perf612("script", "-D", "--no-itrace"))


def test_published_records_are_in_perfs_words(hwtrace, perf612, corpus):
    def lines(dump):
        return sorted(re.findall(r"PERF_RECORD_(?:MMAP|COMM|EXIT|SWITCH|AUX |AUXTRACE ).*", dump))

    path = corpus / "pt/perf-echo/perf.data"
    ours = lines(hwtrace("dump", "-i", path))
    assert len(ours) > 200
    assert ours == lines(perf612("script", "-D", "-f", "-i", path))


@pytest.mark.parametrize("command", ["info", "dump"])
def test_a_failed_write_is_an_error(hwtrace, home, command):
    path = PtRecording().write(home / "perf.data")
    with open("/dev/full", "wb") as full:
        done = subprocess.run(hwtrace.command(command, "-i", path), stdout=full,
                              stderr=subprocess.PIPE, env=hwtrace.environment())
    assert done.returncode == 1 and b"No space left" in done.stderr
