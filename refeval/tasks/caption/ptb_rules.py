"""What counts as a token to the Penn Treebank tokenizer of CoreNLP 3.4.1, as found by running it.

At each position the longest match wins, and the earlier rule on a tie. Where a pattern has a group,
that is the token, and the rest is context: it counts towards the length, and is read again.
"""

import re
from collections.abc import Callable

Spell = Callable[[str], str]
"""Turns the text that a rule matched into its token."""

# Limits on the repeats in some rules. Each trades agreement with the jar, on tokens longer than
# real captions have, for a scan whose time does not grow with the square of a caption's length.
_MOST_BEFORE_MARK = 200  # Characters between the first one and a hyphen or an @.
_MOST_IN_LINK = 2000  # Characters of a web address, or of a declaration such as <!DOCTYPE html>.
_MOST_IN_NAME = 99  # Characters before a dot, in the name of a host or of a file.
_MOST_HOST_PARTS = 20  # Names in a host, without "www" and the ending.
_MOST_FILE_PARTS = 9  # Names between a file's first name and its extension.

# Accents, vowel signs and the soft hyphen, which count as letters.
_MARKS = (
    "\u00ad\u02c2-\u02c5\u02d2-\u02df\u02e5-\u036f\u0483-\u0487\u0591-\u05bd\u064b-\u065e"
    "\u0900-\u0903\u093c\u093e-\u094e\u0981-\u0983\u09be-\u09cd\u0bbe-\u0bcd\u0c3e-\u0c56"
    "\u0d3e-\u0d48\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb4-\u0ebc"
)
# Python counts superscripts, fractions and other numerals as word characters.
_NUMERALS = (
    "\u00b2\u00b3\u00b9\u00bc-\u00be\u2070-\u2079\u2080-\u2089\u2150-\u2182\u2460-\u24ff"
    "\u2776-\u2793\u3007"
)
# Each of these is a token by itself.
_SYMBOLS = (
    r"$%&*+/<=>\\^|~@#_,;:.!?\-"
    "\u00a1\u00a5-\u00a9\u00ac\u00ae-\u00b4\u00b6-\u00b9\u00bf\u00d7\u00f7\u037e\u0387\u0589"
    "\u05be\u05f3\u05f4\u060c\u061b\u061f\u066a\u06d4\u0964\u0965\u0e3f\u2016\u2017\u201a"
    "\u201e-\u2023\u2030-\u2038\u203b\u203e-\u2042\u2044\u2070\u2074-\u207e\u2080-\u208e\u20a4"
    "\u2100\u2101\u2103-\u2106\u2108\u2109\u2114\u2116-\u2118\u211e-\u2123\u2125\u2127\u2129"
    "\u212e\u2155-\u215e\u2190-\u2bff\u3001\u3002\u3012\u30fb\uff01-\uff0f\uff1a-\uff20"
    "\uff3b-\uff40\uff5b-\uff65\uffe0\uffe1\uffe5\uffe6"
)

# Words.
_PLAIN_LETTER = rf"[^\W\d_{_NUMERALS}]"
_PLAIN_ALNUM = rf"[^\W_{_NUMERALS}]"
_LETTER = rf"(?:{_PLAIN_LETTER}|[{_MARKS}]|&[aeiouAEIOU](?:acute|grave|uml);)"
_WORD = rf"{_LETTER}(?:{_LETTER}|\d)*+(?:[.!?]{_LETTER}(?:{_LETTER}|\d)*+)*+"
_APOSTROPHE = "(?:['\x92’]|&apos;)"
_ANY_APOSTROPHE = "(?:['\x92’`\x91‘‛]|&apos;)"
_CLITIC = rf"{_APOSTROPHE}(?i:[msd]|re|ve|ll)"
_NOT = rf"[nN]{_ANY_APOSTROPHE}[tT]"
_COMPOUND_PART = rf"(?:[dDoOlL]{_ANY_APOSTROPHE}{_PLAIN_ALNUM})?{_PLAIN_ALNUM}+"
_COMPOUND = rf"{_COMPOUND_PART}(?:[-_\u058a\u2010\u2011]{_COMPOUND_PART})*+"
_ACRONYM = r"[A-Za-z](?:\.[A-Za-z])+"
_HYPHENATED = (
    rf"[A-Za-z0-9][A-Za-z0-9.,\u00ad]{{0,{_MOST_BEFORE_MARK}}}+"
    rf"(?:-(?:{_ACRONYM}\.|[A-Za-z0-9\u00ad]+))++"
)
_JOINED_CAPITALS = r"[A-Z]++(?:(?:&amp;|[+&])[A-Z]+)++"
_SLASHED_PART = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"

# Tags, addresses and file names.
_TAG_NAME = r"[A-Za-z][A-Za-z0-9_:.-]*+"
_ATTRIBUTE = rf"""{_TAG_NAME}(?: *+= *+(?:'[^']*+'|"[^"]*+"))?+"""
_DECLARATION = rf"[!?][A-Za-z-][^>]{{0,{_MOST_IN_LINK}}}+"
_TAG = rf"<(?:{_DECLARATION}|/{_TAG_NAME} *+|{_TAG_NAME}(?: ++{_ATTRIBUTE})*+ *+/? *+)>"
_ENDS_ADDRESS = r'[^\s"<>|.!?(){},-]'
_URL = rf'(?i:https?)://[^\s"<>|(){{}}]{{1,{_MOST_IN_LINK}}}{_ENDS_ADDRESS}'
_URL_PATH = rf'/[^\s"<>|()]{{1,{_MOST_IN_LINK}}}{_ENDS_ADDRESS}'
_WWW_NAME = rf'[^\s"<>|.!?(){{}},]{{1,{_MOST_IN_NAME}}}+'
_WWW_HOST = rf"www\.(?:{_WWW_NAME}\.){{1,{_MOST_HOST_PARTS}}}[a-zA-Z]{{2,4}}"
_BARE_NAME = rf"""[^\s"`'<>|.!?(){{}},-_$]{{1,{_MOST_IN_NAME}}}+"""
_BARE_HOST = rf"(?:{_BARE_NAME}\.){{1,{_MOST_HOST_PARTS}}}(?i:com|net|org|edu)"
_EMAIL = (
    rf'<?[a-zA-Z0-9][^\s"<>|(){{}}]{{0,{_MOST_BEFORE_MARK}}}'
    r'@(?:[^\s"<>|(){}.]++\.)*[^\s"<>|(){}.]++>?'
)
_FILE_NAME = (
    rf"[A-Za-z0-9]{{1,{_MOST_IN_NAME}}}+(?:\.[A-Za-z0-9]++){{0,{_MOST_FILE_PARTS}}}\."
    "(?i:bat|bmp|c|cpp|docx?|exe|gif|gz|h|html?|jar|java|jpe?g|mp3|pdf|php|png|ppt|py|sql|tar|txt"
    "|wav|x|xml|zip)"
)

# Telephone numbers and faces.
_AREA_CODE = r"\([0-9]{2,3}\)[ \u00a0]?|\+{0,2}(?:[0-9]{2,4}[- \u00a0])?[0-9]{2,4}[- \u00a0]"
_TELEPHONE = rf"(?:{_AREA_CODE})[0-9]{{3,4}}[- \u00a0]?[0-9]{{3,5}}"
_DOTTED_TELEPHONE = r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}"
_SIDEWAYS_FACE = r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]]"
_EYE = "[-^x=~<>']"
_UPRIGHT_FACE = rf"\({_EYE}[_.]?{_EYE}\)|\([\^x=~<>']-[\^x=~<>'`]\)|{_EYE}_{_EYE}"

# These may end a sentence, and stand apart from a letter that follows directly.
_CLOSING_ABBREVIATIONS = (
    "(?i:al|ala|apr|ariz|assn|aug|bancorp|bhd|bldg|blvd|bros|calif|co|colo|conn|corp|cos|ct|dak"
    "|dec|esq|est|etc|ext|feb|fla|fri|ga|inc|ind|intl|jan|jr|jul|jun|kan|kans|ky|ltd|mar|md|mich"
    "|minn|mo|mon|mont|neb|nev|nov|oct|okla|penn|plc|rd|rt|sep|sept|seq|sq|sr|sys|tel|tenn|thu"
    r"|thurs|tue|tues|univ|va|vt|wed|wis|wisc|wyo|(?:ed|ph)\.d)"
    "|(?=[A-Z])(?i:ark|az|del|ill|la|mass|miss|ore|pa|tex|wash)|(?i:pp?t)[ey](?i:s?)"
)
# Titles and the like, which also keep their dot.
_ABBREVIATIONS = (
    "(?i:adj|adm|adv|alex|assoc|asst|attys?|ave|brig|capt|cf|cie|cmdr|col|comdr|cpl|dept|det|drs?"
    "|elec|ens|ft|gen|govs?|hon|insp|invt|jos|lieut|lt|maj|messrs|mlle|mme|mrs?|ms|msgr|mt|natl"
    r"|pfc|ph|pres|profs?|pvt|reps?|rev|sens?|sfc|sgt|spc|st|ste|supts?|treas|vs|wm|a\.k\.a)"
    "|[Mm][ft][gG]"
)
# Before one of these, a letter with a dot is the end of a sentence and not an initial.
_SENTENCE_STARTS = (
    "(?=[A-Z])(?i:a|about|according|additionally|after|an|as|at|but|earlier|he|her|here|however"
    r"|if|in|it|last|many|more|mr\.|ms\.|now|once|one|other|our|she|since|so|some|such|that|the"
    "|their|then|there|these|they|this|we|what|when|while|yet|you)"
)

_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_RESPELLED = _BRACKETS | {
    "¢": "cents",
    "£": "#",
    "¤": "$",
    "₠": "$",
    "€": "$",
    "\x80": "$",
    "&amp;": "&",
    "&lt;": "<",
    "&gt;": ">",
    "¼": "1/4",
    "½": "1/2",
    "¾": "3/4",
    "⅓": "1/3",
    "⅔": "2/3",
}
_QUOTES = str.maketrans(
    dict.fromkeys("\x91‘‛‹", "`")
    | dict.fromkeys("\x92’›", "'")
    | dict.fromkeys("\x93“«", "``")
    | dict.fromkeys("\x94”»", "''")
)
_IN_ONE_TOKEN = str.maketrans({" ": "\u00a0", "(": "-lrb-", ")": "-rrb-"})


def _unchanged(text: str) -> str:
    return text


def _dropped(_text: str) -> str:
    return ""


def _no_soft_hyphens(text: str) -> str:
    return text.replace("\u00ad", "")


def _ascii_quotes(text: str) -> str:
    return text.replace("&apos;", "'").translate(_QUOTES)


def _plain_ampersands(text: str) -> str:
    return text.replace("&amp;", "&")


def _no_break_spaces(text: str) -> str:
    return text.replace(" ", "\u00a0")


def _one_token(text: str) -> str:
    """Respell spaces and round brackets, so that the text stays one token."""
    return text.translate(_IN_ONE_TOKEN)


def _respelled(text: str) -> str:
    return _RESPELLED[text]


# The order decides ties, so rules of one kind cannot always stand together.
_RULES: list[tuple[str, Spell]] = [
    # C++, C#
    (r"(?i:c\+\+|[cf]#)", _unchanged),
    # The first half of "cannot" and "gonna"
    (r"(?i:(can)not)", _unchanged),
    (r"(?i:(gon(?=na)|wan(?=na)|got(?=ta)|lem(?=me)|gim(?=me))..)", _unchanged),
    # <a href="x">
    (_TAG, _no_break_spaces),
    # Dashes, double quotes and ellipses, which pycocoevalcap would drop
    (
        '&(?i:md|mdash|ndash);|[\x96\x97–—―]|&(?i:nbsp|quot);|"|-{2,4}|\\.{3,5}|(?:\\. ){2,4}\\.|…',
        _dropped,
    ),
    # &#38;
    (r"&(?:HT|TL|UR|LR|QC|QL|QR|odq|cdq|#[0-9]+);", _unchanged),
    # A word before 's, before n't, or alone
    (rf"({_WORD}){_CLITIC}", _no_soft_hyphens),
    (rf"([A-Za-z\u00ad]*[A-MO-Za-mo-z]){_NOT}", _no_soft_hyphens),
    (_WORD, _no_soft_hyphens),
    # Words that keep their apostrophe: 'em, ol', O'Neil, ma'am, c'mon, the y' of y'all
    (
        rf"{_APOSTROPHE}(?i:n{_APOSTROPHE}?|em|[2-9]0s|till?|cause)"
        rf"|(?i:[ldj]|dunkin|somethin|ol){_APOSTROPHE}",
        _unchanged,
    ),
    (rf"[A-HJ-XZn]{_ANY_APOSTROPHE}{_PLAIN_LETTER}{{2,}}|[oO]{_ANY_APOSTROPHE}[oO]", _unchanged),
    (rf"{_PLAIN_LETTER}+[aeiouyAEIOUY]{_ANY_APOSTROPHE}[aeiouA-Z]{_PLAIN_LETTER}*", _unchanged),
    (r"(?i:cont'd\.?|nor'easter|c'mon|e'er|s'mores|ev'ry|li'l|nat'l)", _unchanged),
    (rf"([yY]{_APOSTROPHE}){_PLAIN_LETTER}", _unchanged),
    # Addresses, @name, #tag
    (_URL, _unchanged),
    (rf"(?:{_WWW_HOST}|{_BARE_HOST})(?:{_URL_PATH})?", _unchanged),
    (_EMAIL, _unchanged),
    (rf"@[a-zA-Z_][a-zA-Z_0-9]*|#{_LETTER}+", _unchanged),
    # 's and n't at the end of a word
    (rf"({_CLITIC})[^A-Za-z]", _ascii_quotes),
    (rf"({_NOT})[^A-Za-z]", _ascii_quotes),
    # Dates, numbers, superscripts and subscripts, fractions
    (r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}", _unchanged),
    (r"[-+]?(?:\d*+(?:[.:,\u00ad\u066b\u066c]\d++)++|\d++)", _no_soft_hyphens),
    (
        "[\u207a\u207b\u208a\u208b]?(?:[\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+|[\u2080-\u2089]+)",
        _unchanged,
    ),
    (r"(?:\d{1,4}[- \u00a0])?\d{1,4}(?:\\?/|\u2044)\d{1,4}", _one_token),
    # The Treebank's own special words
    (r"(?i:-[lr][rcs]b-|c\.d\.s|pro-|anti-|s&p-500|s&ls)", _unchanged),
    # and/or
    (rf"{_SLASHED_PART}(?:\\?/{_SLASHED_PART}){{1,2}}", _unchanged),
    # The 't of 'tis
    (r"('[tT])(?i:is|was)", _unchanged),
    # US$, and runs of one symbol
    (r"[A-Z]*+\$|#+|@+|_+|\*+|(?:\\\*){1,3}|[?!]+|-{5,}|<<|>>", _unchanged),
    # etc.
    (rf"((?:{_CLOSING_ABBREVIATIONS})\.)..", _unchanged),
    # A letter that ends a sentence, without its dot
    (rf"([A-Za-z])\.\s++(?:{_SENTENCE_STARTS}|{_TAG})\s", _unchanged),
    # U.S., Mr., an initial
    (
        rf"(?:(?i:non-u\.s|sino-u\.s|u\.s\.-u\.k)|{_ACRONYM}|{_ABBREVIATIONS}|[A-Za-z])\.",
        _unchanged,
    ),
    # Abbreviations only before a number: No. 5
    (r"((?i:ca|figs?|prop|nos?|art|bldg|pp|op)\.)\s?\d", _unchanged),
    # '99
    (rf"({_APOSTROPHE}[0-9][0-9])\s", _unchanged),
    # Any word keeps its dot where the sentence plainly goes on
    (rf"({_WORD}\.)[,;:、]", _no_soft_hyphens),
    (rf"({_COMPOUND}\.)[,;:、]", _no_soft_hyphens),
    (rf"({_HYPHENATED}\.)[,;:、]", _no_soft_hyphens),
    (rf"({_JOINED_CAPITALS}\.)[,;:、]", _no_soft_hyphens),
    # (555) 123-4567, 555.123.4567
    (_TELEPHONE, _one_token),
    (_DOTTED_TELEPHONE, _unchanged),
    # :-) and ^_^
    (rf"({_SIDEWAYS_FACE})[^A-Za-z0-9]", _one_token),
    (_UPRIGHT_FACE, _one_token),
    # photo.jpg
    (rf"({_FILE_NAME})[\s.?!,]", _unchanged),
    # 1.5-inch, o'clock, AT&T
    (_HYPHENATED, _no_soft_hyphens),
    (_COMPOUND, _unchanged),
    (_JOINED_CAPITALS, _plain_ampersands),
    # A single quote that opens a quotation
    (r"(')[A-Za-z]\S", _dropped),
    # 's, n't and quotes anywhere else
    (_CLITIC, _ascii_quotes),
    (_NOT, _ascii_quotes),
    ("''?|&apos;|[`‘-‟\x91-\x94‹›«»]{1,2}", _ascii_quotes),
    # Brackets, currencies and other single symbols
    ("|".join(map(re.escape, _RESPELLED)), _respelled),
    (f"[{_SYMBOLS}]", _unchanged),
]
RULES = [(re.compile(pattern, re.DOTALL), spell) for pattern, spell in _RULES]
# A word of plain letters that keeps its dot even where it stands alone.
ABBREVIATION = re.compile(rf"(?:{_CLOSING_ABBREVIATIONS}|{_ABBREVIATIONS}|[A-Za-z])\.")
