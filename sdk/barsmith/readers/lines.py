"""Removing blank lines before parsing, where each would take as much memory as a bar."""

import io
import re
from array import array
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import chain

FILLING = rb'[\s,;|"\0\x1a]'
BLANKS = rb"(%s++\Z|%s*[\r\n])" % (FILLING, FILLING)
LEADING_BLANKS, LATER_BLANKS = re.compile(BLANKS), re.compile(rb"[\r\n](?:(?<=\r)\n)?+" + BLANKS)


@dataclass
class Lines:
    data: bytes
    places: "array[int]" = field(default_factory=lambda: array("q"))
    """How many lines stand before each run of blank lines that was dropped."""
    dropped: "array[int]" = field(default_factory=lambda: array("q", [0]))
    """How many were dropped before each run, and in all."""

    def number(self, line: int) -> int:
        """A line's number in the file. Both count from 1."""
        return line + self.dropped[bisect_right(self.places, line - 1)]

    def blanks_after(self, line: int) -> tuple[int, int]:
        """How many were dropped below a line, and the number of the first in the file."""
        run = bisect_right(self.places, line - 1)
        count = self.dropped[-1] - self.dropped[run]
        return count, self.places[run] + self.dropped[run] + 1 if count else 0


def without_blanks(data: bytes) -> Lines:
    """A line of separators, spaces and quotes is blank too."""
    lines, kept = Lines(b""), io.BytesIO()
    done = count = 0
    leading = LEADING_BLANKS.match(data)
    for run in chain(filter(None, [leading]), LATER_BLANKS.finditer(data, leading.end() if leading else 0)):
        start, end = run.span(1)
        kept.write(memoryview(data)[done:start])
        count += count_lines(data, done, start)
        lines.places.append(count)
        lines.dropped.append(lines.dropped[-1] + count_lines(data, start, end))
        done = end
    if done:
        kept.write(memoryview(data)[done:])
    lines.data = kept.getvalue() if done else data
    return lines


def count_lines(data: bytes, start: int, end: int) -> int:
    ends = data.count(b"\n", start, end) + data.count(b"\r", start, end) - data.count(b"\r\n", start, end)
    return ends + (end > start and data[end - 1] not in b"\r\n")
