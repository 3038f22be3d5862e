"""`last`, where only the trace and the kernel's records can tell which thread died."""

import signal

import pytest

from kit import emulated


@pytest.mark.parametrize("event", ["intel_pt//u", "intel_pt// --kcore"])
def test_a_bad_pointer_among_busy_threads(vm, hwtrace, run_folder, event):
    program = emulated.build(run_folder.resolve() / "programs", "ends", "x86_64",
                             ("-static", "-g", "-fno-omit-frame-pointer"))
    result = vm.run(f"hwtrace record -e {event} -- {program} threads")
    assert result.status == 128 + signal.SIGSEGV and "`hwtrace last`" in result.stderr

    answer = hwtrace.json("last", "--json")
    thread = answer["thread"]
    assert answer["signal_name"] == "SIGSEGV"
    assert (thread["name"], thread["of"], thread["basis"]) == ("culprit", 5, "switches")
    assert [frame["function"] for frame in answer["stack"][:3]] == ["store", "update", "work"]
