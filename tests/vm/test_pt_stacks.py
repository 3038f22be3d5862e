"""What `report` makes of a whole machine's trace."""

STATIC_KEY = "/proc/sys/kernel/sched_schedstats"


def test_the_stacks_of_a_whole_machine(vm, hwtrace, recorded, build):
    vm(f"""hwtrace record --kcore -m 8M,32M -a -- {build("meddles").path} rally nap \\
        write {STATIC_KEY} 1 rally nap write {STATIC_KEY} 0 nap""")
    recorded.assert_whole()
    report = hwtrace.json("report", "--json", "--strict")
    rows = {row["name"]: row for row in report["rows"]}

    switch = rows["__switch_to"]
    assert switch["calls"] == recorded.entries["__switch_to"]
    assert switch["self_waiting_ns"] > 0.9 * report["waiting_ns"] > 0
    assert "__switch_to" in hwtrace("report", "--sort", "waiting").splitlines()[1]

    # Each poke runs an IRET under these, and the scheduler is left and entered again under that.
    for outer, inner in (("text_poke_bp_batch", "__text_poke"), ("__schedule", "__switch_to")):
        assert rows[outer]["total_instructions"] > rows[inner]["total_instructions"]
    callers = hwtrace.json("report", "--json", "--callers", "__text_poke")["rows"]
    # Turning the key on and turning it off are two paths, and both lead up to the write.
    writes = [row["calls"] for row in callers if row["name"] == "vfs_write"]
    assert len(writes) == 2 and sum(writes) == callers[0]["calls"]
