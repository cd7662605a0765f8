"""Runs a cubin's own bytes on the CPU, many blocks at a time. docs/emulator.md describes the machine."""
