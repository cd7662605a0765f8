"""From a source file to PTX, a cubin and what is known of each kernel's parameters."""
