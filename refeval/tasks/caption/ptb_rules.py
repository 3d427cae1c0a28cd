"""What counts as a token to the Penn Treebank tokenizer of CoreNLP 3.4.1, as found by running it.

At each position the longest match wins, and the earlier rule on a tie. Where a pattern has a group, that is the token,
and the rest is context: it counts towards the length, and is read again.
"""

import re
from collections.abc import Callable

Spell = Callable[[str], str]

_MARKS = (
    "\u00ad\u02c2-\u02c5\u02d2-\u02df\u02e5-\u036f\u0483-\u0487\u0591-\u05bd\u064b-\u065e\u0900-\u0903\u093c\u093e-\u094e"
    "\u0981-\u0983\u09be-\u09cd\u0bbe-\u0bcd\u0c3e-\u0c56\u0d3e-\u0d48\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb4-\u0ebc"
)
# Python counts superscripts, fractions and other numerals as word characters.
_NUMERALS = "\u00b2\u00b3\u00b9\u00bc-\u00be\u2070-\u2079\u2080-\u2089\u2150-\u2182\u2460-\u24ff\u2776-\u2793\u3007"
_PLAIN_LETTER, _PLAIN_ALNUM = rf"[^\W\d_{_NUMERALS}]", rf"[^\W_{_NUMERALS}]"
_LETTER = rf"(?:{_PLAIN_LETTER}|[{_MARKS}]|&[aeiouAEIOU](?:acute|grave|uml);)"
_WORD = rf"{_LETTER}(?:{_LETTER}|\d)*+(?:[.!?]{_LETTER}(?:{_LETTER}|\d)*+)*+"
_APOSTROPHE = "(?:['\x92’]|&apos;)"
_ANY_APOSTROPHE = "(?:['\x92’`\x91‘‛]|&apos;)"
_CLITIC = rf"{_APOSTROPHE}(?i:[msd]|re|ve|ll)"
_NOT = rf"[nN]{_ANY_APOSTROPHE}[tT]"
_PART = rf"(?:[dDoOlL]{_ANY_APOSTROPHE}{_PLAIN_ALNUM})?{_PLAIN_ALNUM}+"
_COMPOUND = rf"{_PART}(?:[-_\u058a\u2010\u2011]{_PART})*+"
_ACRONYM = r"[A-Za-z](?:\.[A-Za-z])+"
_HYPHENATED = rf"[A-Za-z0-9][A-Za-z0-9.,\u00ad]{{0,200}}+(?:-(?:{_ACRONYM}\.|[A-Za-z0-9\u00ad]+))++"
_CAPITALS = r"[A-Z]++(?:(?:&amp;|[+&])[A-Z]+)++"
_SLASHED = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
_ATTRIBUTE = r"[A-Za-z][A-Za-z0-9_:.-]*+"
_TAG = (
    rf"""<(?:[!?][A-Za-z-][^>]{{0,2000}}+|/{_ATTRIBUTE} *+"""
    rf"""|{_ATTRIBUTE}(?: ++{_ATTRIBUTE}(?: *+= *+(?:'[^']*+'|"[^"]*+"))?+)*+ *+/? *+)>"""
)
_IN_ADDRESS = r'[^\s"<>|()]'
_ENDS_ADDRESS = r'[^\s"<>|.!?(){},-]'
_HOST = r"""www\.(?:[^\s"<>|.!?(){},]{1,99}+\.){1,20}[a-zA-Z]{2,4}"""
_BARE_HOST = r"""(?:[^\s"`'<>|.!?(){},-_$]{1,99}+\.){1,20}(?i:com|net|org|edu)"""
_SPACE = r"[ \u00a0]"

# These may end a sentence, and stand apart from a letter that follows directly.
_CLOSING_ABBREVIATIONS = (
    "(?i:al|ala|apr|ariz|assn|aug|bancorp|bhd|bldg|blvd|bros|calif|co|colo|conn|corp|cos|ct|dak|dec|esq|est|etc|ext|feb"
    "|fla|fri|ga|inc|ind|intl|jan|jr|jul|jun|kan|kans|ky|ltd|mar|md|mich|minn|mo|mon|mont|neb|nev|nov|oct|okla|penn|plc"
    r"|rd|rt|sep|sept|seq|sq|sr|sys|tel|tenn|thu|thurs|tue|tues|univ|va|vt|wed|wis|wisc|wyo|(?:ed|ph)\.d)"
    "|(?=[A-Z])(?i:ark|az|del|ill|la|mass|miss|ore|pa|tex|wash)|(?i:pp?t)[ey](?i:s?)"
)
_ABBREVIATIONS = (
    "(?i:adj|adm|adv|alex|assoc|asst|attys?|ave|brig|capt|cf|cie|cmdr|col|comdr|cpl|dept|det|drs?|elec|ens|ft|gen|govs?"
    "|hon|insp|invt|jos|lieut|lt|maj|messrs|mlle|mme|mrs?|ms|msgr|mt|natl|pfc|ph|pres|profs?|pvt|reps?|rev|sens?|sfc"
    r"|sgt|spc|st|ste|supts?|treas|vs|wm|a\.k\.a)|[Mm][ft][gG]"
)
# After one of these, a letter with a dot was the end of a sentence and not an initial.
_SENTENCE_STARTS = (
    "(?=[A-Z])(?i:a|about|according|additionally|after|an|as|at|but|earlier|he|her|here|however|if|in|it|last|many|more"
    r"|mr\.|ms\.|now|once|one|other|our|she|since|so|some|such|that|the|their|then|there|these|they|this|we|what|when"
    "|while|yet|you)"
)
_SYMBOLS = (
    r"$%&*+/<=>\\^|~@#_,;:.!?\-"
    "\u00a1\u00a5-\u00a9\u00ac\u00ae-\u00b4\u00b6-\u00b9\u00bf\u00d7\u00f7\u037e\u0387\u0589\u05be\u05f3\u05f4\u060c\u061b"
    "\u061f\u066a\u06d4\u0964\u0965\u0e3f\u2016\u2017\u201a\u201e-\u2023\u2030-\u2038\u203b\u203e-\u2042\u2044\u2070"
    "\u2074-\u207e\u2080-\u208e\u20a4\u2100\u2101\u2103-\u2106\u2108\u2109\u2114\u2116-\u2118\u211e-\u2123\u2125\u2127"
    "\u2129\u212e\u2155-\u215e\u2190-\u2bff\u3001\u3002\u3012\u30fb\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65"
    "\uffe0\uffe1\uffe5\uffe6"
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


def _word(text: str) -> str:
    return text.replace("\u00ad", "")


def _quotes(text: str) -> str:
    return text.replace("&apos;", "'").translate(_QUOTES)


def _one_token(text: str) -> str:
    return text.translate(_IN_ONE_TOKEN)


def _dropped(_text: str) -> str:
    return ""


_RULES: list[tuple[str, Spell]] = [
    (r"(?i:c\+\+|[cf]#)", str),
    (r"(?i:(can)not)", str),
    (r"(?i:(gon(?=na)|wan(?=na)|got(?=ta)|lem(?=me)|gim(?=me))..)", str),
    (_TAG, lambda text: text.replace(" ", "\u00a0")),
    (
        '&(?i:md|mdash|ndash);|[\x96\x97–—―]|&(?i:nbsp|quot);|"|-{2,4}|\\.{3,5}|(?:\\. ){2,4}\\.|…',
        _dropped,
    ),
    (r"&(?:HT|TL|UR|LR|QC|QL|QR|odq|cdq|#[0-9]+);", str),
    (rf"({_WORD}){_CLITIC}", _word),
    (rf"([A-Za-z\u00ad]*[A-MO-Za-mo-z]){_NOT}", _word),
    (_WORD, _word),
    (
        rf"{_APOSTROPHE}(?i:n{_APOSTROPHE}?|em|[2-9]0s|till?|cause)|(?i:[ldj]|dunkin|somethin|ol){_APOSTROPHE}",
        str,
    ),
    (rf"[A-HJ-XZn]{_ANY_APOSTROPHE}{_PLAIN_LETTER}{{2,}}|[oO]{_ANY_APOSTROPHE}[oO]", str),
    (rf"{_PLAIN_LETTER}+[aeiouyAEIOUY]{_ANY_APOSTROPHE}[aeiouA-Z]{_PLAIN_LETTER}*", str),
    (r"(?i:cont'd\.?|nor'easter|c'mon|e'er|s'mores|ev'ry|li'l|nat'l)", str),
    (rf"([yY]{_APOSTROPHE}){_PLAIN_LETTER}", str),
    (rf"""(?i:https?)://[^\s"<>|(){{}}]{{1,2000}}{_ENDS_ADDRESS}""", str),
    (rf"(?:{_HOST}|{_BARE_HOST})(?:/{_IN_ADDRESS}{{1,2000}}{_ENDS_ADDRESS})?", str),
    (r"""<?[a-zA-Z0-9][^\s"<>|(){}]{0,200}@(?:[^\s"<>|(){}.]++\.)*[^\s"<>|(){}.]++>?""", str),
    (rf"@[a-zA-Z_][a-zA-Z_0-9]*|#{_LETTER}+", str),
    (rf"({_CLITIC})[^A-Za-z]", _quotes),
    (rf"({_NOT})[^A-Za-z]", _quotes),
    (r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}", str),
    (r"[-+]?(?:\d*+(?:[.:,\u00ad\u066b\u066c]\d++)++|\d++)", _word),
    (
        "[\u207a\u207b\u208a\u208b]?(?:[\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+|[\u2080-\u2089]+)",
        str,
    ),
    (r"(?:\d{1,4}[- \u00a0])?\d{1,4}(?:\\?/|\u2044)\d{1,4}", _one_token),
    (r"(?i:-[lr][rcs]b-|c\.d\.s|pro-|anti-|s&p-500|s&ls)", str),
    (rf"{_SLASHED}(?:\\?/{_SLASHED}){{1,2}}", str),
    (r"('[tT])(?i:is|was)", str),
    (r"[A-Z]*+\$|#+|@+|_+|\*+|(?:\\\*){1,3}|[?!]+|-{5,}|<<|>>", str),
    (rf"((?:{_CLOSING_ABBREVIATIONS})\.)..", str),
    (rf"([A-Za-z])\.\s++(?:{_SENTENCE_STARTS}|{_TAG})\s", str),
    (rf"(?:(?i:non-u\.s|sino-u\.s|u\.s\.-u\.k)|{_ACRONYM}|{_ABBREVIATIONS}|[A-Za-z])\.", str),
    (r"((?i:ca|figs?|prop|nos?|art|bldg|pp|op)\.)\s?\d", str),
    (rf"({_APOSTROPHE}[0-9][0-9])\s", str),
    *((rf"({word}\.)[,;:、]", _word) for word in (_WORD, _COMPOUND, _HYPHENATED, _CAPITALS)),
    (
        rf"(?:\([0-9]{{2,3}}\){_SPACE}?|\+{{0,2}}(?:[0-9]{{2,4}}[- \u00a0])?[0-9]{{2,4}}[- \u00a0])"
        r"[0-9]{3,4}[- \u00a0]?[0-9]{3,5}",
        _one_token,
    ),
    (r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}", str),
    (r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z0-9]", _one_token),
    (r"\([-^x=~<>'][_.]?[-^x=~<>']\)|\([\^x=~<>']-[\^x=~<>'`]\)|[-^x=~<>']_[-^x=~<>']", _one_token),
    (
        r"([A-Za-z0-9]{1,99}+(?:\.[A-Za-z0-9]++){0,9}\."
        r"(?i:bat|bmp|c|cpp|docx?|exe|gif|gz|h|html?|jar|java|jpe?g|mp3|pdf|php|png|ppt|py|sql|tar|txt|wav|x|xml|zip))[\s.?!,]",
        str,
    ),
    (_HYPHENATED, _word),
    (_COMPOUND, str),
    (_CAPITALS, lambda text: text.replace("&amp;", "&")),
    (r"(')[A-Za-z]\S", _dropped),
    (_CLITIC, _quotes),
    (_NOT, _quotes),
    ("''?|&apos;|[`‘-‟\x91-\x94‹›«»]{1,2}", _quotes),
    ("|".join(map(re.escape, _RESPELLED)), _RESPELLED.__getitem__),
    (f"[{_SYMBOLS}]", str),
]
RULES = [(re.compile(pattern, re.DOTALL), spell) for pattern, spell in _RULES]
ABBREVIATION = re.compile(rf"(?:{_CLOSING_ABBREVIATIONS}|{_ABBREVIATIONS}|[A-Za-z])\.")
