"""
Measures hwtrace and its peers on the same files in one run. Start it with `make bench`.

rows       what is measured, against what, and the target: a new benchmark is a row here
cases      the recordings, in the form that each program reads
commands   hwtrace, perf and the peers as command lines
measure    time and memory of one command
table      results, verdicts and their Markdown
"""
