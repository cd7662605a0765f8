"""Choosing a back end, verifying a kernel's results and comparing its speed."""
