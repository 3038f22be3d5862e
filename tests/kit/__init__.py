"""
Builds the inputs of tests, and runs the programs that read them.

asm           code, assembled into ELF files and flat images
perfdata      perf.data files, record by record
pt            Intel PT packets
pt_recording  perf.data files set up for Intel PT
pt_random     random programs, and random runs of them as Intel PT
etm           ETMv4 and ETE packets, and CoreSight frames
etm_recording perf.data files set up for CoreSight
etm_random    random Arm programs, and random runs of them as ETMv4 or ETE
etm3          a few packets of ETMv3 and PTM
emulated      C programs, built for each architecture and recorded under emulation
opencsd       the instructions that OpenCSD finds in a trace
script        the text of `script`, in forms that are short to write down
tools         hwtrace, perf and the peers as callables
corpus        the recordings that are kept outside the repository
known_answer  checks of a decode against what a made case of the corpus really ran
"""
