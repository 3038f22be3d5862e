"""Seeded damage to bytes of any kind."""

import random

EDGES = [0, 1, 7, 8, 0x7f, 0x80, 0xff, 0x7fff, 0xffff, 2**31 - 1, 2**31, 2**32 - 1, 2**32,
         2**63 - 1, 2**63, 2**64 - 8, 2**64 - 1]


def edit(data: bytearray, dice: random.Random) -> None:
    """Most edits keep the size, as one that moves the rest hides all else from the parsers."""
    at, size = dice.randrange(len(data)), dice.choice([1, 2, 4, 8])
    aligned = at - at % size
    match dice.choices(range(7), [6, 4, 6, 3, 1, 1, 1])[0]:
        case 0:
            data[at] ^= 1 << dice.randrange(8)
        case 1:
            data[at:at + size] = dice.randbytes(size)
        case 2:
            data[aligned:aligned + size] = dice.choice(EDGES).to_bytes(8, "little")[:size]
        case 3:
            data[aligned] = (data[aligned] + dice.choice([-8, -1, 1, 8])) % 256
        case 4:
            piece = data[dice.randrange(len(data)):][:8 * size]
            data[aligned:aligned + len(piece)] = piece
        case 5:
            data[at:at + 32 * size] = bytes(32 * size)
        case 6:
            data[at:at + size] = data[at:at + size] * dice.choice([0, 2, 40]) or b"\n"
