"""The top of a text table: what separates its cells, where its rows begin, and what is above."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from magail.base import limits, units
from magail.base.errors import InputError

from .columns import is_familiar, role_of

NUMBER = re.compile(
    r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)|true|false", re.IGNORECASE | re.ASCII
)
COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A|#)")  # but not a spreadsheet's error
SEPARATORS = ";\t| ,"  # the surest first
LOOK_AHEAD = 50  # lines in which the numbers must begin
_AMOUNT = r"(\d{1,9}(?:[.,]\d+)?(?:e[-+]?\d\d?)?)"
_IS = r"""(?:\s?[(\[](?:hz|fps|1/s)[)\]])?[\s:=,;|"]+"""
RATE = re.compile(
    rf"\b(?:frame[ _-]?rate|sampl(?:e|ing)[ _-]?(?:rate|frequency)|fps){_IS}{_AMOUNT}"
    rf"|^[# \"]*(?:rate|frequency){_IS}{_AMOUNT}"
    rf"|(?<![\w.]){_AMOUNT} ?(?:fps|frames (?:a|per) second)\b"
    rf"|(?:^[# \"]*|\b(?:recorded|sampled|captured) at ){_AMOUNT} ?hz\b",
    re.IGNORECASE | re.MULTILINE,
)
_MEASURED = "[xyz]|coord\\w*|pos\\w*|lengths?|distances?|angles?|joints?|time\\w*|values|all"
STATED_UNITS = re.compile(
    rf"\bunits?\s?[:=,;\t](.*)|\b(?:{_MEASURED})\b.{{0,30}}?\bin \[?(\w+)|\bx/(\w+)",
    re.IGNORECASE,
)

Line = tuple[int, str]  # its number in the file, and its text


@dataclass(frozen=True)
class Preamble:
    """What the lines above a table's rows say."""

    separator: str
    first_row: int  # the number of its line in the file
    width: int  # in columns
    header: list[str]  # empty if there is none
    header_line: str  # as written, by which a repeat of it is known
    unit_row: list[str]  # under the header, or empty
    remarks: list[str]  # the other lines: titles and comments

    @property
    def rate(self) -> float | None:
        """The frames a second that a remark states, as in `# framerate: 25 fps`."""
        match = RATE.search("\n".join(self.remarks))
        if match is None:
            return None
        amount = next(filter(None, match.groups()))
        return float(amount.replace(",", ".")) or None

    def stated_unit(self, si: str) -> str:
        """The unit of that quantity which a remark states, as in `# X, Y in cm`. Else empty."""
        for remark in self.remarks:
            for match in STATED_UNITS.finditer(remark):
                words = re.findall(r"[^\W\d]+", next(filter(None, match.groups()), ""))
                if len(words) > 1:  # as in "x in cm", where "in" is no inch
                    words = [word for word in words if word != "in"]
                for word in words:
                    if units.measures(word, si) or (si == "m" and word.lower() in units.PIXELS):
                        return word
                is_lone_word = match[1] is not None and len(words) == 1
                if is_lone_word and si == "m" and words[0] != "SI" and not units.size_of(words[0]):
                    return words[0]  # to be refused by name
        return ""


def split_cells(text: str, separator: str) -> list[str]:
    """A line's cells, up to the last that is not empty."""
    if separator == " ":
        text = " ".join(text.split())
    cells = text.split(separator)
    if '"' in text and len(text) <= csv.field_size_limit():
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    """Whether a cell is one plain number, with a decimal point or comma, or true or false."""
    return len(cell) <= limits.CELL_CHARACTERS and bool(NUMBER.fullmatch(cell))


def read_preamble(lines: Sequence[Line], name: str) -> Preamble:
    """From a file's first lines that are not blank, of which `LOOK_AHEAD` and ten more count."""
    found = find_numbers(lines)
    if found is None:
        for number, text in lines[:LOOK_AHEAD]:
            longest = max(map(len, re.split(f"[{SEPARATORS}]", text)))
            where = f"{name}, line {number},"
            limits.check(where, longest, limits.CELL_CHARACTERS, "characters in a cell", "")
        raise InputError(
            f"{name} is not a file of demonstrations or a clip: it is text, but no table of "
            f"numbers begins in its first {LOOK_AHEAD} lines."
        )
    separator, first = found
    above = [text for _, text in lines[:first]]
    width = len(split_cells(lines[first][1], separator))
    named = _find_header(lines[:first], lines[first][1], separator, name)
    if named is None:
        return Preamble(separator, lines[first][0], width, [], "", [], above)
    place, header = named
    unit_row: list[str] = []
    remarks = above[:place]
    for index in range(place + 1, first):
        cells = _headings(above[index], separator, len(header))
        if not unit_row and _is_unit_row(cells):
            unit_row = [cell.strip("()[] ") for cell in cells]
        elif not COMMENT.match(above[index]) and any(map(is_number, cells)):
            first = index  # a row with many empty cells
            break
        else:
            remarks.append(above[index])
    first_row = lines[first][0]
    return Preamble(separator, first_row, len(header), header, above[place], unit_row, remarks)


def _is_unit_row(cells: list[str]) -> bool:
    words = [cell.strip("()[] ") for cell in cells if cell]
    if not words or any(is_number(word) and word != "1" for word in words):
        return False
    known = [units.size_of(word) or word.lower() in units.PIXELS + units.FRAMES for word in words]
    return any(known) and not all(map(is_number, words))


def _is_numbered_header(cells: list[str], below: Iterable[list[str]]) -> bool:
    """Columns that were given no names are numbered, as by pandas or a spreadsheet."""
    named = cells
    if not cells[0]:  # the heading of an index column
        named = cells[1:]
    counted = any(named == [str(start + i) for i in range(len(named))] for start in (0, 1))
    whole = all(re.fullmatch(r"-?\d*", cell) for row in below for cell in row)
    return counted and (not whole or (len(named) > 2 and named[0] == "0"))


def _count_numbers(text: str, separator: str) -> int:
    cells = split_cells(text, separator)
    # "1.5, 2.5" is separated by commas, not by spaces with decimal commas.
    if separator == " " and any("," in (cell[:1], cell[-1:]) for cell in cells):
        return 0
    if len(cells) < 2 and separator != ",":
        return 0
    return sum(map(is_number, cells))


def find_numbers(lines: Sequence[Line]) -> tuple[str, int] | None:
    """The separator, and the index of the first line of numbers. The lines farthest down decide."""
    texts = [text for _, text in lines[: LOOK_AHEAD + 10]]
    indices = [index for index, text in enumerate(texts) if not COMMENT.match(text)]
    if not indices:
        return None
    last = indices[-min(9, len(indices) // 2 + 1) :]
    usual = {}
    for one in SEPARATORS:
        counts = sorted(_count_numbers(texts[index], one) for index in last)
        usual[one] = counts[len(counts) // 2]
    # Decimal commas at most double the count under a comma.
    likely = [one for one, count in usual.items() if count and 2 * count + 1 >= usual[","]]
    if not likely:
        return None
    separator = likely[0]
    rows = [split_cells(texts[index], separator) for index in indices]
    for place, index in enumerate(indices):
        if index >= LOOK_AHEAD or _count_numbers(texts[index], separator) <= usual[separator] / 2:
            continue
        below = rows[place + 1 :]
        is_short = below and len(rows[place]) < len(below[-1])
        is_title = is_short and not _count_numbers(texts[indices[place + 1]], separator)
        if not is_title and not _is_numbered_header(rows[place], below):
            return separator, index
    return None


def _headings(text: str, separator: str, width: int) -> list[str]:
    """A line above the rows, as names. In a comment, they may be separated otherwise."""
    text = re.sub(r"(?i)^ *[#%]+ *((columns|fields): *)?|^ +", "", text)
    spaced = re.sub(r"(?<=\w) (?=[(\[]\D)", "", text)  # "x (m)" is one heading
    splits = {one: split_cells(spaced if one == " " else text, one) for one in SEPARATORS}
    own = splits[separator]
    if sum(map(is_familiar, splits[" "])) < 2:  # the words of a title
        del splits[" "]
    for cells in (own, *splits.values()):
        if len(cells) == width:
            return cells
    if len(own) < width <= text.count(separator) + 1 and any(map(is_familiar, own)):
        return own + [""] * (width - len(own))  # the last columns have no names
    return own


def _find_header(
    above: Sequence[Line], first_row: str, separator: str, name: str
) -> tuple[int, list[str]] | None:
    """The index of the line that names the columns, and those names."""
    width = len(split_cells(first_row, separator))
    candidates = [_headings(text, separator, width) for _, text in above]

    def rank(index: int) -> tuple[int, bool, int]:
        cells = candidates[index]
        return sum(map(is_familiar, cells)), not _is_unit_row(cells), index

    for index in sorted(range(len(above)), key=rank, reverse=True):
        cells = candidates[index]
        has_roles = any(role_of(cell) not in ("state", "time", "frame", "index") for cell in cells)
        if len(cells) == width or (len(cells) > width and (separator != " " or has_roles)):
            if not RATE.search(above[index][1]):
                return index, cells
            continue
        if len(cells) == width - 1 and re.fullmatch(r'\s*"\d+"', first_row.split(separator)[0]):
            return index, ["", *cells]  # R gives its row names no heading
        # Each decimal comma would split one value in two. A title rarely has half as many cells.
        halved = separator == "," and 2 * len(cells) >= width and not re.search("[.eE]", first_row)
        too_few = has_roles and (separator != " " or 2 * len(cells) > width)
        if len(cells) > 1 and (halved or too_few):
            raise InputError(
                f"{name} names {len(cells)} columns on line {above[index][0]}, but its first row "
                f"has {width} values. With decimal commas, save it with ; between the columns."
            )
    return None
