"""Usage: demo.py HWTRACE FOLDER. Makes a small Intel PT recording in FOLDER, and decodes it."""

import subprocess
import sys
from pathlib import Path

from kit import asm, pt
from kit.pt_recording import one_thread

SOURCE = """
func main
        mov $3, %ebx
1:      call square
        dec %ebx
        jnz 1b
        mov $60, %eax
        syscall
func square
        imul %eax, %eax
        ret
"""


def main() -> None:
    hwtrace, folder = sys.argv[1], Path(sys.argv[2])
    program = asm.assemble(SOURCE, folder.resolve() / "squares")
    # Each round is a compressed return and a conditional branch.
    packets = [pt.begin(program.main, pt.tsc(10**9)), pt.tnt("TT" "TT" "TN"), pt.pgd()]
    recording = one_thread(program, packets).write(folder / "perf.data")
    for arguments in (["script", "--itrace=b", "-F", "comm,flags,ip,addr,sym,symoff"], ["stat"]):
        command = [hwtrace, *arguments, "-i", str(recording)]
        print("\n$", *command, flush=True)
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
