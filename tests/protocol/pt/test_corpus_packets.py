"""`dump` finds in each published Intel PT recording the packets that perf or libipt finds."""

import re
from collections import Counter

import pytest

# A packet's name follows its offset and its bytes.
PACKET_NAME = re.compile(r"^\.  .{58} (\S+)", re.MULTILINE)
SHORT_NAMES = {"TIP.PGE": "PGE", "TIP.PGD": "PGD", "PTWRITE": "PTW"}

# From the corpus's README. MODE stands for both of its kinds.
PUBLISHED_COUNTS = {
    "perf-echo/perf.data":
        "PSB 10, TNT 69516, TIP 12039, PGE 10, PGD 10, FUP 149, PIP 441, MODE.Exec 18, "
        "MODE.TSX 16, MTC 2802, TSC/TMA/CBR 24",
    "perf-echo-piped/perf.data":
        "PSB 10, TNT 69470, TIP 11878, PGE 8, PGD 8, FUP 144, PIP 428, MODE.Exec 16, "
        "MODE.TSX 16, MTC 3050, TSC/TMA/CBR 21",
    "perf-ptwrite-samples/perf.data": "PTW/FUP 85915, PSB 1009, MTC 315039, TSC/TMA/CBR 1903",
    "perf-timing-samples/perf.data": "PSB 1012, MTC 865751, TSC/TMA/CBR 3771",
    "raw-mruby/trace.pt":
        "PSB 349, TNT 84256, TIP 44414, PGE 14290, PGD 14289, FUP 209, MODE 698, "
        "PIP/VMCS/CBR 349, OVF 1",
    "raw-unzip/trace.pt":
        "PSB 74, TNT 7762, TIP 121, PGE 128, PGD 128, FUP 25, MODE 95, PIP/VMCS/CBR 74",
    "raw-icelake-kernel/trace.pt":
        "PSB 1, TNT 1, PGE 3, PGD 3, FUP 4, MODE 4, CBR 3, PIP 1, VMCS 1",
    "raw-vmx-ring/snapshot.pt":
        "PSB 1017, TNT 574323, TIP 262353, PGD 1, FUP 1096, MODE 2066, PIP 1148, VMCS 1025, "
        "TSC/CBR 1077",
    "lldb-loop/3842849.trace": "PSB 4, TNT 1, PGE 2, PGD 2, FUP 4, MODE 4, CBR 4",
    "lldb-multicore/cores/45.intelpt_trace": "PSB 2, TNT 2062, TSC 3",
    "lldb-multicore/cores/51.intelpt_trace": "PSB 3, TNT 1851, TIP 141, TSC 83",
    "sideband-hello/pt.bin": "PSB 1, PGE 3, PGD 3, FUP 1, MTC 538, CYC 545, TSC/TMA/CBR 1",
    "sideband-percpu/perf.data-aux-idx2.bin":
        "PSB 1, TNT 3342, TIP 332, PGE 68, PGD 68, FUP 45, MTC 841, TSC/TMA/CBR 1",
    "spt-alderlake-ring/ptout.0":
        "PSB 1024, TNT 2002824, TIP 3018, PGD 1, FUP 1131, MODE 2048, PIP 1024, TSC 1025, CBR 1038",
    "spt-ls-cyc/ptout.0": "CYC 6112, MTC 6094",
    "spt-ls-cyc/ptout.1": "CYC 312, MTC 308",
    "spt-ls-cyc/ptout.2": "CYC 2453, MTC 2444",
    "spt-ls-cyc/ptout.3":
        "PSB 99, TNT 46337, TIP 3457, FUP 187, PIP 89, CYC 63693, MTC 15277, TSC/TMA/CBR 104",
    "spt-sleep-cyc/ptout.0": "CYC 10341, MTC 10296",
    "spt-sleep-cyc/ptout.1": "CYC 14445, MTC 14401",
    "spt-sleep-cyc/ptout.2": "CYC 6279, MTC 6252",
    "spt-sleep-cyc/ptout.3":
        "PSB 63, TNT 21183, TIP 1266, FUP 97, PIP 42, CYC 39637, MTC 17739, TSC/TMA/CBR 90",
}


def published_counts(trace):
    entries = map(str.split, PUBLISHED_COUNTS[trace].split(", "))
    return {name: int(count) for names, count in entries for name in names.split("/")}


def dumped_counts(hwtrace, path):
    dump = hwtrace("dump", "-i", path, *([] if path.name == "perf.data" else ["--raw", "pt"]))
    names = Counter(PACKET_NAME.findall(dump))
    names["MODE"] = names["MODE.Exec"] + names["MODE.TSX"]
    return Counter({SHORT_NAMES.get(name, name): count for name, count in names.items()})


@pytest.mark.parametrize("trace", PUBLISHED_COUNTS)
def test_packet_counts(hwtrace, corpus, trace):
    expected = published_counts(trace)
    found = dumped_counts(hwtrace, corpus / f"pt/{trace}")
    assert {name: found[name] for name in expected} == expected
    assert found["Bad"] == 0


def test_every_case_is_counted(corpus):
    cases = {path.name for path in (corpus / "pt").iterdir() if path.is_dir()}
    assert {trace.split("/")[0] for trace in PUBLISHED_COUNTS} == cases
