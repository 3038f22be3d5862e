"""Tests against a real kernel, in a virtual machine. guest.py tells how to write one."""
