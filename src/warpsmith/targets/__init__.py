"""Facts about architectures and GPUs. No other package tests an SM number."""

from warpsmith.targets.architectures import ARCHITECTURES, DEFAULT_TARGET, Architecture, Target, parse_target

__all__ = ["ARCHITECTURES", "DEFAULT_TARGET", "Architecture", "Target", "parse_target"]
