"""The kernel's code from a vmlinux, and that of modules from their files."""

import os
import subprocess

import pytest

from kit import etm, etm_recording
from kit.asm import A64, X86
from kit.kcore import core_file
from kit.probes import lines
from kit.pt_recording import PID
from kit.vmlinux import (KERNEL, LINKED, MODULE, MODULE_ID, MODULE_PATH, MODULE_RUN, VMLINUX,
                         build_module, kallsyms, map_kernel, path_of, traced)


@pytest.fixture(params=["hwtrace", "perf612"])
def tool(request):
    """The expected values hold for perf too."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def vmlinux(assemble):
    return assemble(VMLINUX[X86], LINKED, name="build/kernel")


KERNEL_PATH = ["schedule+0x0", "helper+0x0", "schedule+0x5"]


def test_vmlinux_is_moved_to_where_the_kernel_ran(tool, vmlinux):
    found = lines(tool, traced(vmlinux.build_id), "ip,sym,dso", "-k", vmlinux.elf, itrace="i1i")
    assert found == [f"{KERNEL + offset:x} {name} ([kernel.kallsyms])"
                     for offset, name in [(16, "schedule"), (23, "helper"), (21, "schedule")]]


def test_source_lines(hwtrace, vmlinux):
    found = lines(hwtrace, traced(vmlinux.build_id), "ip,srcline", "-k", vmlinux.elf, itrace="i1i")
    assert found[1::2] == ["core.c:7", "core.c:21", "core.c:7"]


@pytest.mark.parametrize("place", ["vmlinux", "boot/vmlinux", ".debug/.build-id/{}/{}/elf",
                                   "usr/lib/debug/.build-id/{}/{}.debug"])
def test_vmlinux_is_found_by_its_build_id(hwtrace, vmlinux, tmp_path, place):
    digits = vmlinux.build_id.hex()
    os.renames(vmlinux.elf, tmp_path / "root" / place.format(digits[:2], digits[2:]))
    assert path_of(hwtrace, traced(vmlinux.build_id), "--symfs", tmp_path / "root") == KERNEL_PATH
    assert path_of(hwtrace, traced(MODULE_ID), "--symfs", tmp_path / "root") == []


def test_another_kernel_is_not_used(hwtrace, vmlinux, home):
    assert path_of(hwtrace, traced(MODULE_ID), "-k", vmlinux.elf) == []
    vmlinux.elf.rename(home / "vmlinux")
    assert path_of(hwtrace, traced(vmlinux.build_id)) == KERNEL_PATH
    assert path_of(hwtrace, traced(None)) == []


def test_kallsyms_of_another_boot_give_the_names(hwtrace, vmlinux, tmp_path):
    assert path_of(hwtrace, traced(vmlinux.build_id), "-k", vmlinux.elf, "--kallsyms",
                   kallsyms(tmp_path, LINKED)) == ["listed+0x0", "helper+0x0", "listed+0x5"]


@pytest.mark.parametrize("option", ["-k", "--kallsyms"])
def test_an_absent_file_is_an_error(hwtrace, option):
    result = hwtrace.run("script", option, "absent")
    assert "cannot open absent" in result.stderr and not result.stdout


@pytest.mark.parametrize("packer", [None, "gzip", "xz", "zstd"])
def test_a_module_is_laid_out_and_relocated(hwtrace, vmlinux, tmp_path, packer):
    module = build_module(tmp_path / f"root{MODULE_PATH}")
    if packer:
        subprocess.run([packer, "-qk", module], check=True)
        module.unlink()
    recording = traced(vmlinux.build_id, MODULE, "TT")
    options = "-k", vmlinux.elf, "--symfs", tmp_path / "root"
    assert path_of(hwtrace, recording, *options) == MODULE_RUN
    # The call to another module has no known target.
    error, = lines(hwtrace, recording, "ip", *options, itrace="e")
    assert f"ip {MODULE + 65:#x} code 5" in error


def packed(data, *command):
    return subprocess.check_output([*command, "-qc"], input=data)


@pytest.mark.parametrize("packer, padding", [("gzip", 0), ("xz", 0), ("xz", 8), ("zstd", 0),
                                             ("pzstd", 0)])
@pytest.mark.parametrize("trailer", ["none", "size", "signature"])
def test_a_module_that_is_packed_in_parts(hwtrace, vmlinux, tmp_path, packer, padding, trailer):
    module = build_module(tmp_path / f"root{MODULE_PATH}")
    plain = module.read_bytes()
    parts = packed(plain[:300], packer) + bytes(padding) + packed(plain[300:], packer)
    # The size is one that looks like the start of a further part.
    trailers = {"none": b"", "size": parts[:4], "signature": b"0\x82~Module signature appended~\n"}
    module.write_bytes(parts + trailers[trailer])
    assert path_of(hwtrace, traced(vmlinux.build_id, MODULE, "TT"), "-k", vmlinux.elf, "--symfs",
                   tmp_path / "root") == MODULE_RUN


@pytest.mark.parametrize("window_bits", [27, 28])
def test_the_window_of_zstd(hwtrace, home, vmlinux, window_bits):
    module = build_module(home / f"root{MODULE_PATH}")
    module.write_bytes(packed(module.read_bytes(), "zstd", f"--long={window_bits}"))
    traced(vmlinux.build_id, MODULE, "TT").write(home / "perf.data")
    warnings = hwtrace.run("script", "-k", vmlinux.elf, "--symfs", "root").stderr
    assert ("Frame requires too much memory" in warnings) == (window_bits > 27)


@pytest.mark.parametrize("text, last", [(KERNEL, ["cold+0x1"]), (LINKED, [])])
def test_only_kallsyms_of_the_same_boot_place_other_modules(hwtrace, vmlinux, tmp_path, text, last):
    build_module(tmp_path / f"root{MODULE_PATH}")
    assert path_of(hwtrace, traced(vmlinux.build_id, MODULE, "TT"), "-k", vmlinux.elf, "--symfs",
                   tmp_path / "root", "--kallsyms", kallsyms(tmp_path, text)) == MODULE_RUN + last


@pytest.mark.parametrize("build_id, path", [(MODULE_ID, MODULE_RUN), (bytes(20), [])])
def test_a_module_in_the_cache(hwtrace, vmlinux, tmp_path, build_id, path):
    build_module(tmp_path / f"cache/.build-id/00/{MODULE_ID.hex()[2:]}/elf", build_id=build_id)
    assert path_of(hwtrace, traced(vmlinux.build_id, MODULE, "TT"), "-k", vmlinux.elf,
                   cache=tmp_path / "cache") == path


@pytest.mark.parametrize("packer", ["cat", "gzip", "zstd"])
def test_a_truncated_module_has_no_code(hwtrace, vmlinux, tmp_path, packer):
    module = build_module(tmp_path / f"root{MODULE_PATH}")
    module.write_bytes(subprocess.check_output([packer], input=module.read_bytes())[:150])
    assert path_of(hwtrace, traced(vmlinux.build_id, MODULE, "TT"), "-k", vmlinux.elf, "--symfs",
                   tmp_path / "root") == []


def test_arm64_kernel_and_module(hwtrace, assemble, tmp_path):
    vmlinux = assemble(VMLINUX[A64], LINKED, target=A64)
    build_module(tmp_path / f"root{MODULE_PATH}", A64)
    recording = etm_recording.EtmRecording(etm_recording.Config(kernel=True))
    map_kernel(recording, vmlinux.build_id)
    recording.start()
    recording.fragment([etm.begin(MODULE, PID, el=1), etm.atoms("EE"), etm.address(MODULE + 4),
                        etm.atoms("EE")])
    path = path_of(hwtrace, recording, "-k", vmlinux.elf, "--symfs", tmp_path / "root")
    assert path == ["probe+0x0", "helper+0x0", "probe+0x4", "cold+0x0"]


def test_published_module_is_not_left(hwtrace, corpus):
    case, text = corpus / "arm/simpleperf-etm4-kernel", 0xffffff99f5897000
    found = lines(hwtrace, case / "perf.data", "ip", "--symfs", case / "symfs", itrace="i1i")
    offsets = [int(line, 16) - text for line in found]
    # OpenCSD agrees up to 0x2ec, a jump that it takes unrelocated. It leads to wakeup_user().
    assert offsets[:33] == [*range(0, 0x78, 4), 0xe0, 0x2ec, 0x140]
    assert all(0 <= offset < 764 for offset in offsets)


def test_an_archive_holds_vmlinux_modules_and_kallsyms(hwtrace, vmlinux, home, tmp_path):
    files = [build_module(tmp_path / f"root{MODULE_PATH}"), vmlinux.elf, kallsyms(tmp_path)]
    traced(vmlinux.build_id, MODULE, "TT").write(home / "perf.data")
    hwtrace.run("archive", "-o", "packed", "--symfs", tmp_path / "root", "-k", files[1],
                "--kallsyms", files[2])
    for file in files:
        file.unlink()
    assert path_of(hwtrace, home / "packed") == MODULE_RUN + ["cold+0x1"]


def test_a_kallsyms_brings_the_kcore_beside_it(tool, tmp_path):
    kallsyms(tmp_path).rename(tmp_path / "kallsyms")
    (tmp_path / "kcore").write_bytes(core_file({KERNEL: bytes(16) + b"\x90\x75\x00\xff\xe0"}))
    (tmp_path / "modules").write_text(f"my_driver 4096 0 - Live {MODULE:#x}\n")
    assert path_of(tool, traced(None), "--kallsyms", tmp_path / "kallsyms") == [
        "listed+0x0", "listed+0x1", "listed+0x3"]
