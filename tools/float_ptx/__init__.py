"""Floating-point PTX instructions, compiled for each architecture and held to what a GPU gave for them."""
