"""The launch spec, and the concrete launch that it gives for one kernel."""
