"""The GPU back end: a worker process that owns the CUDA context, and its client."""
