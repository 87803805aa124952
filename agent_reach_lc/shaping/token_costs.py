"""What characters cost, in sixteenths of a token.

The figures were fitted by linear programming against o200k counts: the lowest that still cover samples of
prose in some thirty languages, API replies, code, names, ids and random strings. They make sense only
together. `tests/shaping/test_tokens.py` holds them to real counts.
"""

import string

UNITS_PER_TOKEN = 16

KINDS = (
    string.ascii_lowercase.encode(),
    string.ascii_uppercase.encode(),
    string.digits.encode(),
    b" ",
    b"\n\r\t",
    b'"',
    b",:",
    b"[{",
    b"]}",
    b".",
    b"/_-",
    b"\\",
    b"!#$%&'()*+;<=>?@^`|~",
    bytes([*range(0x80, 0xCE), *range(0xDC, 0x100)]),
    bytes([*range(9), 11, 12, *range(14, 32), 127]),
    bytes(range(0xCE, 0xDC)),
)

# A byte of the column's kind that follows one of the row's kind. Tokens mostly end where the kind changes.
KIND_PAIRS = (
    " 0 12  0 12 24 12 12 12 12 12 13 13 12  0 16  0",  # lower case
    " 0  1  0 12 12 16 12 24 21 24 12 13 12  0 24  0",  # upper case
    "16 16  0 21 24 23 16 16 22 16 16 16 16 16 16  0",  # digit
    " 0  0 16  1  2 14 24 10  2  2 23  7 12  0 16  0",  # space
    " 9 16  0 19  8  8  8  8  8 24 14 17 20  0 16  6",  # line break
    "12  9  0  0  2 11  2 24 11 15 24 24 24  0 24  1",  # quote
    " 2  0  0  0  2  2 13  5  2  2  2 24  8  0 16  0",  # comma, colon
    " 6  6  0 24  2  4  2  8 22 20  2 24 24  0 16  0",  # opening bracket
    "24 24  8 24  2  2  5  2  8 24 24 24  8  0 16  0",  # closing bracket
    " 0  0  0  0  2  2  6 24 24  2  8 21  8  0 16  8",  # full stop
    " 1  0  0  4  2  7  2  9 24  2  2  2 21  0 16  0",  # joiner
    " 5 24  0 24  2  2 24  2 24 24 21  4 24  0 24  0",  # backslash
    " 0  0  0  0  2  2 13  2 24  2  2 24  8  0 24  0",  # other mark
    " 0  0  0 12 15 16 12 12 12 14 12 12 12  0 16  0",  # not ASCII
    "19 24  0 16 16 24 16 16 16 16 16 24 16 16 16  0",  # control
    " 0  0  0  0  0  0  0  0  0  0  0  0  0  0  0  0",  # first byte of Greek to Arabic
)

LETTERS = tuple(
    (group + group.upper()).encode()
    for group in ("a", "e", "i", "o", "uy", "t", "h", "n", "r", "s", "l", "cd", "mpg", "bfwv", "jkqxz")
)

# The same for letters. Pairs that are rare in words tell names and random ids from prose.
LETTER_PAIRS = (
    " 2 20  0 20  0  0 20  1  4  0  0  0  0  4 20  8",  # a
    " 0  4 20 20  0  0 20  0  0  0  4  0  0  0  0  0",  # e
    "20  6 20  0 20  0 20  0  0  0 20  0  0  0  1  8",  # i
    " 0 20  0  3  0  0 20  0  0  0  7  0  0  0  0  0",  # o
    " 1  0  0  0 20  0 20  0  0  0  5 18  0 11 20  0",  # uy
    " 0  0  0  0  0 20  0 20  0  0 20 20  0  0 20  0",  # t
    " 0  0  5  0  1  0 20 20  0 20 20  0 17 20 20  0",  # h
    " 0  0 20  4  0  0 20 20  0  0  0  0  0  0  0  0",  # n
    " 6  0  0  0 14  0 20  0  7  0  0  4  0 20  0  0",  # r
    "20  0  0  0  0  0 20  0 20  7  7  0  0  0  0  0",  # s
    " 9  0  0  0  0 12 20 20  0 11 16  7  0  0 20  0",  # l
    " 0  0  0  0  0  0  0  0  0  2  0 15 20  0 10  0",  # cd
    "17  0  0  0  0  0  5  0  0  0  0 20  8 20 20  7",  # mpg
    " 4  2  0  0  0 20  0 20  5  0  0  0 20  8  0  0",  # bfwv
    "15  0 20 20  0 18 20 20 20  0 20 20  7 20 20  5",  # jkqxz
    " 0  0  0  0  0  0  0  0  0  0  0  0  0  0  8  0",  # not a letter
)

# (first code point, last code point, cost). Any other character costs a token for each of its bytes.
SCRIPTS = (
    (0x00A0, 0x017F, 16),  # accented Latin
    (0x0386, 0x03CE, 8),  # Greek
    (0x0400, 0x042F, 25),  # Cyrillic capitals
    (0x0430, 0x045F, 5),  # Cyrillic
    (0x05D0, 0x05EA, 8),  # Hebrew
    (0x0621, 0x064A, 7),  # Arabic
    (0x0900, 0x09FF, 8),  # Devanagari, Bengali
    (0x0B80, 0x0BFF, 9),  # Tamil
    (0x0E01, 0x0E4F, 8),  # Thai
    (0x1EA0, 0x1EFF, 8),  # Vietnamese
    (0x2010, 0x2026, 16),  # dashes and quotes
    (0x3000, 0x3011, 16),  # CJK punctuation
    (0x3041, 0x3096, 14),  # hiragana
    (0x30A1, 0x30FC, 13),  # katakana
    (0x4E00, 0x9FFF, 36),  # rare Han
    (0xAC00, 0xD7A3, 43),  # rare Hangul
    (0xFF01, 0xFF1F, 16),  # full-width punctuation
    (0x1F300, 0x1FAFF, 48),  # emoji
)

# (codec, last lead byte, cost). Each national standard lists its everyday characters from lead byte 0xB0.
EVERYDAY_CHARACTERS = (("euc_jp", 0xCF, 19), ("gb2312", 0xD7, 16), ("euc_kr", 0xC8, 14))

# The commonest and the rarest letters of Cyrillic and kana, which tell words from random letters.
SINGLE_LETTERS = (
    ("のにはをたがでてとしいるすかなまれっんうこりらもく", 10),
    ("ぁぃぅぇぉぢぬぴぷぺぽゃゅゎゐゑゔゕゖづぜぞぼぱゆぐぎヂヅヌヮヰヱヲヵヶヷヸヹヺゥゾ", 48),
    ("оеаинтсрвл", 2),
    ("жфхцшщъыэюйёіїєґјљњћђ", 28),
)
