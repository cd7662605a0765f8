"""Single instructions, run on a GPU with edge operands, recorded, and replayed in the emulator."""
