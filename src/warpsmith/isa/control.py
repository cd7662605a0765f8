"""The control code, `[B------:R-:W2:-:S01]`: scoreboards waited on, read and write scoreboards, yield and stall."""

import re
from functools import cache, lru_cache

from warpsmith.isa.errors import EncodingError
from warpsmith.isa.words import CONTROL_MASK, CONTROL_SHIFT

SCOREBOARDS = 6
NO_SCOREBOARD = 7
MAX_STALL = 15

STALL_SHIFT = CONTROL_SHIFT
HOLD_BIT = 1 << CONTROL_SHIFT + 4
"""Set: the scheduler stays on this warp. Clear: it yields, which the text shows as `Y`."""
WRITE_SHIFT = CONTROL_SHIFT + 5
READ_SHIFT = CONTROL_SHIFT + 8
WAIT_SHIFT = CONTROL_SHIFT + 11

PLAIN_CONTROL = 1 << STALL_SHIFT | HOLD_BIT | NO_SCOREBOARD << WRITE_SHIFT | NO_SCOREBOARD << READ_SHIFT
"""`[B------:R-:W-:-:S01]`"""

_CONTROL = re.compile(r"\[B([-\d]{6}):R([-0-5]):W([-0-5]):([-Y]):S(\d\d?)\]", re.ASCII)


def format_control(word: int) -> str:
    return _formatted(word & CONTROL_MASK)


@cache
def _formatted(control: int) -> str:
    wait = "".join(str(index) if control >> WAIT_SHIFT + index & 1 else "-" for index in range(SCOREBOARDS))
    read, write = ("0123456-"[control >> shift & NO_SCOREBOARD] for shift in (READ_SHIFT, WRITE_SHIFT))
    return f"[B{wait}:R{read}:W{write}:{'-' if control & HOLD_BIT else 'Y'}:S{control >> STALL_SHIFT & MAX_STALL:02}]"


@lru_cache(maxsize=1 << 16)
def parse_control(text: str) -> int:
    """The control code's bits, at their place in the word."""
    match = _CONTROL.fullmatch("".join(text.upper().split()))
    if match is None:
        raise EncodingError(
            f"{text[:40]} is not a control code",
            hints=("One looks like [B0-2---:R-:W1:Y:S04]: six wait slots, scoreboards 0 to 5, Y or -, a stall.",),
        )
    wait, read, write, yields, stall = match.groups()
    if int(stall) > MAX_STALL:
        raise EncodingError(f"a stall is at most {MAX_STALL} cycles, not {stall}", text.upper().rindex("S"))
    control = int(stall) << STALL_SHIFT | (0 if yields == "Y" else HOLD_BIT)
    for index, slot in enumerate(wait):
        if slot == str(index):
            control |= 1 << WAIT_SHIFT + index
        elif slot != "-":
            raise EncodingError(f"wait slot {index} holds {index} or -, not {slot}", 2 + index)
    for scoreboard, shift in ((read, READ_SHIFT), (write, WRITE_SHIFT)):
        control |= (NO_SCOREBOARD if scoreboard == "-" else int(scoreboard)) << shift
    return control
