"""CuAssembler's listings: nvdisasm's full output, with control codes and `.__` directives.

The code sections are translated line for line into Warpsmith's syntax, so that a mistake keeps its line number. What
that text leaves out, such as marks and which numbers are return addresses, is recovered from the base cubin.
"""

from warpsmith.program.cuassembler.translation import parse_foreign

__all__ = ["parse_foreign"]
