"""Finding and calling NVIDIA's tools."""
