"""One instruction: its syntax, control code, encoding and operand roles."""
