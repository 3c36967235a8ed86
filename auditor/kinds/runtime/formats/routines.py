"""The one pass from the bytes of a table to numbers. `parser.py` is its interface.

It reads the *canonical form* only, which is what PyPTO writes: fields joined by commas, with no padding and no
quotes except around text. Every line ends in LF and no loop goes past one, which keeps all reads in bounds.
No value leaves the range of a signed 64-bit integer, so plain Python and compiled code agree.

Lists and texts (as lists of bytes) go into a *pool*, which keeps each distinct one once. Entry `code` is
`values[starts[code]:starts[code + 1]]`, and `slots` is a hash table of codes plus one.
"""

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Ints
from auditor.algorithms.jit import Routine, helper

# A plan has a row for each field of a header: its form, its column in the output, and its lowest and highest value.
NUMBER, UNSIGNED, WORD, LIST, SLOT_LIST, TEXT, UNUSED, TAIL, END = range(9)
# The first two columns of the output.
LINE, TAIL_END = range(2)

_LF, _CR, _QUOTE, _COMMA, _MINUS, _SLASH, _ZERO, _SEMICOLON, _A, _Z, _OPEN, _CLOSE = b'\n\r",-/0;AZ[]'
_FAULT = -1
_SAFE = 10**17
_LOW_31, _LOW_32 = (1 << 31) - 1, (1 << 32) - 1
# This mask changes no index. It shows the compiler that none counts from the end, which saves a quarter of the time.
_INDEX = _LOW_32
_LONGEST_WORD = 7


@helper
def _eight(data: memoryview, at: int) -> int:
    """Eight bytes as one number, which the compiler makes one load."""
    at &= _INDEX
    low = data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24
    return low | data[at + 4] << 32 | data[at + 5] << 40 | data[at + 6] << 48 | data[at + 7] << 56


@helper
def _repeats(data: memoryview, at: int, before: int, length: int) -> bool:
    """Whether so many bytes here are those at `before`. Near the end of the data it says no."""
    if at + length + 8 > len(data):
        return False
    while length >= 8:
        if _eight(data, at) != _eight(data, before):
            return False
        at, before, length = at + 8, before + 8, length - 8
    return not (_eight(data, at) ^ _eight(data, before)) & (1 << 8 * length) - 1


@helper
def _unsigned(data: memoryview, at: int) -> tuple[int, int]:
    """Where the digits end, and their value as the bits of a signed number."""
    at &= _INDEX
    value = data[at] - _ZERO
    if not 0 <= value <= 9:
        return _FAULT, 0
    at += 1
    digit = data[at] - _ZERO
    while 0 <= digit <= 9 and value < _SAFE:
        value = value * 10 + digit
        at += 1
        digit = data[at] - _ZERO
    while 0 <= digit <= 9:
        low = (value & _LOW_32) * 10 + digit
        high = (value >> 32 & _LOW_32) * 10 + (low >> 32)
        if high > _LOW_32:
            return _FAULT, 0
        value = (high - (high >> 31 << 32)) * (1 << 32) + (low & _LOW_32)
        at += 1
        digit = data[at] - _ZERO
    return at, value


@helper
def _number(data: memoryview, at: int, low: int, high: int) -> tuple[int, int]:
    """The same for a number within bounds that lie around 0."""
    at &= _INDEX
    if data[at] == _MINUS:
        at, size = _unsigned(data, at + 1)
        return at if 0 <= size <= -low else _FAULT, -(size & _LOW_32)
    at, value = _unsigned(data, at)
    return at if 0 <= value <= high else _FAULT, value


@helper
def _word(data: memoryview, at: int, words: Ints, first: int, last: int) -> tuple[int, int]:
    """Which of `words[first:last + 1]` stands here. Each has its capital letters packed into one number."""
    at &= _INDEX
    word, stop = 0, at + _LONGEST_WORD
    while _A <= data[at] <= _Z and at < stop:
        word = word << 8 | data[at]
        at += 1
    for index in range(first, last + 1):
        if words[index] == word:
            return at, index - first
    return _FAULT, 0


@helper
def _list(data: memoryview, at: int, values: Ints, end: int, has_slashes: bool) -> tuple[int, int]:
    """Put the items into `values` from `end` on. Returns where the list ends, and where they do."""
    at, end = at & _INDEX, end & _INDEX
    if data[at] != _OPEN:
        return _FAULT, end
    if data[at + 1] == _CLOSE:
        return at + 2, end
    while True:
        if data[at + 1] == _MINUS:
            at, item = _unsigned(data, at + 2)
            if item < 0:
                return _FAULT, end
            item = -item
        else:
            at, item = _unsigned(data, at + 1)
            if item >= 1 << 62:  # the writer prints a negative constant as an unsigned number of 63 bits
                item = item - (1 << 62) - (1 << 62)
        if at < 0:
            return _FAULT, end
        values[end] = item
        end += 1
        if data[at] != _SEMICOLON and not (has_slashes and data[at] == _SLASH):
            return at + 1 if data[at] == _CLOSE else _FAULT, end


@helper
def _text(data: memoryview, at: int, values: Ints, end: int) -> tuple[int, int]:
    """The same for the bytes of a text, which is quoted if it holds a comma or a quote."""
    is_quoted = data[at] == _QUOTE
    at += is_quoted
    while True:
        byte = data[at]
        if byte in (_LF, _CR) or (byte == _COMMA and not is_quoted):
            return _FAULT if is_quoted else at, end
        if byte == _QUOTE:
            if not is_quoted:
                return _FAULT, end
            at += 1
            if data[at] != _QUOTE:
                return at, end
        values[end] = byte
        end += 1
        at += 1


@helper
def _pooled(starts: Ints, values: Ints, slots: Ints, count: int, end: int) -> int:
    """The code of the candidate that lies after the pool's `count` entries, up to `end`. If new, it is kept."""
    start = starts[count] & _INDEX
    slot, at = end - start, start
    while at < end:
        slot = (slot + (values[at] & _LOW_31) + (values[at] >> 31 & _LOW_31)) * 0x2C1B3C6D
        slot = (slot ^ slot >> 29) & _LOW_31
        at += 1
    while True:
        slot &= len(slots) - 1
        code = slots[slot] - 1
        if code < 0:
            slots[slot], starts[count + 1] = count + 1, end
            return count
        if starts[code + 1] - starts[code] == end - start:
            at, distance = start, start - starts[code]
            while at < end and values[at] == values[at - distance]:
                at += 1
            if at == end:
                return code
        slot += 1


@Routine.on_items
def parse(
    data: memoryview, parts: Ints, plans: Ints, words: Ints, last: Ints, out: Ints, tails: Ints,
    starts: Ints, values: Ints, slots: Ints,
) -> int:  # fmt: skip
    """Fill a column of `out` for each row, and return the size of the pool.

    A part is the lines of one file. It comes as its start, its stop, its first line's number and its plan. These
    are replaced by the number of rows so far, the number of the line after it, and -1 twice. At a line that is
    not canonical the part is given up, and the last three are that line's number, its start and the bad field.

    Most long fields repeat the one above. So `last` has, for each row of the plans, the start, length and value of the
    field that was last read by it.
    """
    row = count = tail_end = 0
    for part in range(len(parts)):
        at, stop, line, first = parts[part, 0], parts[part, 1], parts[part, 2], parts[part, 3]
        line_start = step = -1
        while 0 <= at < stop:
            if data[at] != _LF:
                line_start, step, form = at, first, plans[first, 0]
                while True:
                    step, row = step & _INDEX, row & _INDEX
                    if form == NUMBER:
                        at, value = _number(data, at, plans[step, 2], plans[step, 3])
                    elif last[step, 1] and _repeats(data, at, last[step, 0], last[step, 1] + 1):
                        at, value = at + last[step, 1], last[step, 2]
                    else:
                        start = at
                        if form == UNSIGNED:
                            at, value = _unsigned(data, at)
                        elif form == WORD:
                            at, value = _word(data, at, words, plans[step, 2], plans[step, 3])
                        else:
                            if form <= SLOT_LIST:
                                at, end = _list(data, at, values, starts[count], form == SLOT_LIST)
                            else:
                                at, end = _text(data, at, values, starts[count])
                            value = 0 if at < 0 or form == UNUSED else _pooled(starts, values, slots, count, end)
                            count += at >= 0 and form != UNUSED and value == count
                        last[step, 0], last[step, 1], last[step, 2] = start, max(at - start, 0), value
                    out[plans[step, 1] & _INDEX, row] = value
                    form = plans[step + 1, 0]
                    if at < 0 or form >= TAIL or data[at] != _COMMA:
                        break
                    at += 1
                    step += 1
                lowest, highest = plans[step + 1, 2], plans[step + 1, 3]
                while form == TAIL and at >= 0 and data[at] == _COMMA:
                    at += 1
                    step += 1
                    if data[at] != _COMMA and data[at] != _LF and data[at] != _CR:
                        at, tails[tail_end] = _number(data, at, lowest, highest)
                        tail_end += 1
                if at < 0 or form < TAIL or data[at + (data[at] == _CR)] != _LF:
                    at = _FAULT
                    break
                at += data[at] == _CR
                out[LINE, row], out[TAIL_END, row] = line, tail_end
                row += 1
            at += 1
            line += 1
        parts[part, 0], parts[part, 1] = row, line
        parts[part, 2], parts[part, 3] = (line_start, step - first) if at < 0 else (-1, -1)
    return count


@Routine.on_items
def pool(given_starts: Ints, given: Ints, codes: Ints, starts: Ints, values: Ints, slots: Ints) -> int:
    """Give each of some lists its code in a new pool, and return the pool's size."""
    count = 0
    for index in range(len(codes)):
        end = starts[count]
        for at in range(given_starts[index], given_starts[index + 1]):
            values[end] = given[at]
            end += 1
        codes[index] = _pooled(starts, values, slots, count, end)
        count += codes[index] == count
    return count


@Routine.on_items
def measure(starts: Ints, values: Ints, least: Ints, greatest: Ints, volumes: NDArray[np.float64]) -> None:
    for code in range(len(least)):
        start, stop = starts[code], starts[code + 1]
        low = high = values[start] if start < stop else 0
        volume = 1.0
        for at in range(start, stop):
            low, high, volume = min(low, values[at]), max(high, values[at]), volume * max(values[at], 1)
        least[code], greatest[code], volumes[code] = low, high, volume


@Routine.on_items
def spread(starts: Ints, values: Ints, matrix: Ints) -> None:
    for code in range(len(starts) - 1):
        for at in range(starts[code], min(starts[code + 1], starts[code] + matrix.shape[1])):
            matrix[code, at - starts[code]] = values[at]
