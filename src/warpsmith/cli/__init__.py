"""The command line: a thin face on the API. A command imports what it needs only when it runs."""
