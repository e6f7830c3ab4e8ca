"""Prints the bytes of all the outflows in a recording's unpacked records, which come on stdin."""
import sys
from io import BytesIO
from typing import BinaryIO, Iterator

STATUS, METERS_AT = 7, 9


def numbers(stream: BinaryIO) -> Iterator[int]:
    value = shift = 0
    while byte := stream.read(1):
        value |= (byte[0] & 127) << shift
        shift += 7
        if byte[0] < 128:
            yield value
            value = shift = 0


total, heads = 0, numbers(sys.stdin.buffer)
for kind in heads:
    body = sys.stdin.buffer.read(next(heads))
    if kind == STATUS:
        fields = list(numbers(BytesIO(body)))
        count, *outflows = fields[METERS_AT + 3 * fields[METERS_AT] + 3:]
        total += sum(outflows[1:2 * count:2])
print(total)
