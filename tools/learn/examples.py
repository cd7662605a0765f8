"""Random words of a form."""

import random

from warpsmith.isa.control import PLAIN_CONTROL
from warpsmith.isa.forms import Form
from warpsmith.isa.words import UNGUARDED, WORD_BITS


def example_word(form: Form, chance: random.Random) -> int:
    """Any modifiers and any operands that the form holds."""
    while True:
        word = form.bits | form.usual | UNGUARDED | PLAIN_CONTROL
        for group in form.groups:
            word |= chance.choice(list(group.entries))
        for field in form.fields:
            word = word & ~field.mask | chance.getrandbits(WORD_BITS) & field.mask
        if form.holds(word):
            return word
