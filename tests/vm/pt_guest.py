"""
An x86-64 guest with Intel PT. Linux's own driver runs in a module, pt/module, over registers that
are plain memory. A plugin of QEMU, in pt/, reads them and is the hardware.
"""

import platform
import shutil
from pathlib import Path

from vm.guest import HERE, Guest, Kernel, Shell, Unavailable, plugin_path

QEMU = "qemu-system-x86_64"
# A Skylake server, so that the kernel has its usual thunks and decoders know the model. The driver
# asks for the crystal's ratio, without which MTC is of no use, only if CPUID has that leaf.
_CPU = "max,vendor=GenuineIntel,family=6,model=85,level=0x15,la57=off"
# The page that is set aside is BOARD_ADDRESS. Page table isolation is very slow under QEMU.
_ARGUMENTS = "console=ttyS0 tsc=reliable no_timer_check pti=off memmap=4K$0x30000000"


def _build_driver(kernel: Kernel, folder: Path) -> Path:
    shutil.copytree(HERE / "pt" / "module", folder)
    shutil.copytree(kernel.folder / "source/arch/x86/events/intel", folder / "intel")
    # The driver includes this for two functions, which the module supplies.
    (folder / "perf_event.h").touch()
    kernel.build_module(folder)
    return folder / "soft_pt.ko"


def boot(folder: Path, share: Path, kernel: Kernel | None = None, cpus: int = 2,
         parameters: str = "") -> Guest:
    """`folder` lies in `share`, and `parameters` are the module's."""
    if platform.machine() != "x86_64":
        raise Unavailable("an x86-64 host, whose programs the guest runs")
    if not shutil.which(QEMU):
        raise Unavailable(f"{QEMU}: run scripts/install-packages vm")
    if plugin_path("vm-pt", QEMU).name != "vm-pt-1.so":
        raise Unavailable("Debian 12's QEMU: under QEMU 10 the plugin's trace is wrong in places")
    kernel = kernel or Kernel.of_debian("amd64")
    driver = _build_driver(kernel, folder / "driver")
    guest = Guest([QEMU, "-cpu", _CPU, "-smp", cpus, "-m", "2G",
                   "-plugin", plugin_path("vm-pt", QEMU)], kernel, _ARGUMENTS, folder, share)
    try:
        Shell(guest, folder)(f"""
            address=$(grep -m 1 ' perf_output_copy_aux$' /proc/kallsyms)
            busybox insmod {driver} copy_aux=0x${{address%% *}} {parameters}""")
    except BaseException:
        guest.close()
        raise
    return guest
