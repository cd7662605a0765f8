"""Learning an architecture's encodings from what nvdisasm prints. docs/tables.md describes the method."""
