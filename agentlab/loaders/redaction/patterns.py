"""Personal data that can be told by its shape, wherever it stands.

Each finder comes with a hint: an RE2 pattern that matches every text in which it would find
something, escaped or not, so that Python reads only those.
"""

import re
from collections.abc import Callable, Iterator

from agentlab.loaders.redaction.view import Found

Finder = Callable[[str], Iterator[Found]]

_EDGE = r"(?:^|[^0-9A-Za-z]|\\[nrt]|\\u....)"
_START = r"(?<![0-9A-Za-z])"


def any_spelling(words: str) -> str:
    """Extend an RE2 pattern so that its Chinese characters also match as JSON escapes."""
    return re.sub(r"[^\x00-\x7f]", lambda c: rf"(?:{c[0]}|\\+u{ord(c[0]):04x})", words)


# E-mail addresses

_DOMAIN = re.compile(r"@(?:[A-Za-z0-9-]{1,63}\.){1,8}([A-Za-z]{2,24})")
_LOCAL_REVERSED = re.compile(r"[A-Za-z0-9À-ɏ._+-]*[A-Za-z0-9À-ɏ](?:'[oOdD](?![A-Za-z]))?")
_IMAGES = ("png", "jpg", "jpeg", "gif", "svg", "webp")
_LOGIN = re.compile(r"://[^\s/:@\"'\\]{0,64}:([^\s/\"'\\]{1,128})@(?=[\w\[])")


def emails(text: str) -> Iterator[Found]:
    """Find e-mail addresses, leaving out icon@2x.png and the like."""
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        local = _LOCAL_REVERSED.match(text[max(0, at - 64) : at][::-1])
        if local and domain[1].lower() not in _IMAGES:
            yield Found(at - local.end(), domain.end(), "EMAIL")


def _logins_and_emails(text: str) -> Iterator[Found]:
    passwords = {login.end(1): Found(*login.span(1), "SECRET") for login in _LOGIN.finditer(text)}
    yield from passwords.values()
    yield from (email for email in emails(text) if text.index("@", email.start) not in passwords)


# Phone, card and identity numbers

_SHAPES = {
    "citizen": r"[1-8]\d{5} ?(?:19|20)\d\d[01]\d[0-3]\d ?\d{3}[\dXx]",
    "card": r"(?:[3-6]\d|2[2-7])\d\d"
    r"(?:\d{10,15}|(?:[ -]\d{4}){3}(?:[ -]\d{3})?|[ -]\d{6}[ -]\d{4,5})",
    "social": r"[0-8]\d\d-\d\d-\d{4}",
    "mobile": r"(?:(?:\(\+?86\)|(?:\+|00)?86)[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}",
    "american": r"(?:\+?1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}-\d{3}-|\d{3}\.\d{3}\."
    r"|[2-9]\d\d \d{3}[ -])\d{4}|\+1[ .-]?\d{10}",
    # Up to eleven digits and the rest of their group, so that a number after it is left alone.
    "international": r"(?:\+[1-9]|\(\+\d{1,3}\) ?\d|00[1-9]\d?\d?[ -]\d)"
    r"(?:(?:\)? ?\(|\)?[ .-]?)\d){7,10}\d{0,4}",
    "national": r"(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ /-])\d{3,4}[ -]?\d{3,4}"
    r"|0[1-9](?:[ .-]\d\d){4}|0[1-9]\d[ -]\d{3}[ -]\d\d[ -]\d\d|\(\d\d\) ?\d{4,5}-\d{4}",
}
_NUMBER = re.compile(
    # Not a part of a word, a decimal, a UUID or a longer reference.
    r"(?=[\d+(])(?<![0-9A-Za-z_])(?<!\d\.)(?<![0-9A-Za-z]-)(?:{})"
    r"(?:(?=x\d+\b)|(?![0-9A-Za-z]|[.:-]\d))".format(
        "|".join(f"(?P<{name}>{shape})" for name, shape in _SHAPES.items())
    ),
    re.ASCII,
)
_NOT_PERSONAL = re.compile(
    r"(?:(?:order|tracking|invoice|sku|serial|imei|timestamp|amount|duration)s?(?: is)?"
    # Everyday words count only as keys, or before "number" and the like.
    r"|(?:order|tracking|invoice|serial|item|product|transaction|reference|ticket|total|balance"
    r"""|price|latency|time|nano|size|bytes|seed|_ns)s?(?:[ _-]?(?:ids?|no|num|number|code)"""
    r"""(?: is)?|(?=["'\\=]))|单号|订单|编号|流水号|金额)[\s"'\\:=#.\[是为]*\Z|[$€£¥￥]\Z""",
    re.IGNORECASE,
)


def _numbers(text: str) -> Iterator[Found]:
    for match in _NUMBER.finditer(text):
        start, number = match.start(), match[0]
        if number.isdigit() and _NOT_PERSONAL.search(text, max(0, start - 32), start):
            continue
        digits = re.sub(r"[^\dXx]", "", number)
        if match["citizen"] and _citizen_checksum(digits):
            yield Found(start, match.end(), "ID")
        elif match["citizen"] or match["card"]:
            if digits.isdigit() and digits[0] != "1" and _luhn(digits):
                yield Found(start, match.end(), "CARD")
            elif len(number) == 23 and _luhn(digits[:16]):  # the last group is a security code
                yield Found(start, match.end() - 4, "CARD")
        elif match["social"]:
            yield Found(start, match.end(), "ID")
        elif _is_phone(number, digits):
            yield Found(start, match.end(), "PHONE")


def _is_phone(number: str, digits: str) -> bool:
    if re.fullmatch(r"\+\d+\.\d+|\+\d{1,3}(?:\.\d{3})+|\+\d{8,9}", number):
        return False  # a signed amount
    return "+" in number or len(digits) >= 10


def _luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def _citizen_checksum(digits: str) -> bool:
    """ISO 7064 MOD 11-2. As 13 is 2 modulo 11, base 13 weighs the digits as the standard does."""
    return int(digits.upper().replace("X", "A"), 13) % 11 == 1


# Values that only the words before them give away

_PHONE_CUE = "phone|mobile|tel|cell|fax|whatsapp|(?:call|text|reach) me|电话|手机|座机|联系方式"
_PHONE_LINK = "(?:[ .:#-]|：|number|no|is|at|on|to|号|码|是|为)"
_CUED_PHONE = r"\+?\d(?:[ -]?\d){6,10}\d{0,4}"
_PASSWORD_CUE = "pass(?:word|code) (?:is|to|was):? |密码(?:是|为|改成|改为):? ?"
_CUED = re.compile(
    rf"(?<![a-z])(?:{_PHONE_CUE}){_PHONE_LINK}{{0,8}}"
    rf"(?!\d{{4}}-\d\d-\d\d)(?P<PHONE>{_CUED_PHONE})(?!\d)"
    rf"|(?:{_PASSWORD_CUE})(?:\\*[\"']|`)?(?=[a-z]{{0,64}}[\d@#$%&])"
    r"(?P<SECRET>[\w!@#$%^&*.+-]{3,64}[\w!@#$%^&*+-])",
    re.IGNORECASE | re.ASCII,
)


def _cued(text: str) -> Iterator[Found]:
    for match in _CUED.finditer(text):
        kind = "PHONE" if match["PHONE"] else "SECRET"
        yield Found(*match.span(kind), kind)


# Bank accounts

_IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FO GL NL",
    19: "MK SI",
    20: "AT BA EE KZ LT LU XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "PT",
    26: "IS TR",
    27: "FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HU LB PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU",
    31: "MT",
    33: "RU",
}
_IBAN = re.compile(
    _START
    + "(?:{})(?![0-9A-Z])".format(
        "|".join(
            rf"(?:{countries.replace(' ', '|')})\d\d(?:[ -]?[0-9A-Z]){{{length - 4}}}"
            for length, countries in _IBAN_COUNTRIES.items()
        )
    ),
    re.IGNORECASE | re.ASCII,
)
_IBAN_HINT = (
    r"{}(?i:(?:{})\d\d[ -]?(?:\d{{4}}|[a-z]{{4}}|[a-z]\d{{3}})[ -]?[0-9a-z]{{2}}\d)".format(
        _EDGE, "|".join(" ".join(_IBAN_COUNTRIES.values()).split())
    )
)


def _ibans(text: str) -> Iterator[Found]:
    for match in _IBAN.finditer(text):
        iban = re.sub("[ -]", "", match[0])
        is_hex_id = re.fullmatch(r"[a-f]{2}\d+[a-f][0-9a-f]*", iban)
        if not is_hex_id and int("".join(str(int(c, 36)) for c in iban[4:] + iban[:4])) % 97 == 1:
            yield Found(*match.span(), "ACCOUNT")


# Keys and tokens

_KEY_PREFIX = (
    r"sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AIza|hf_"
    r"|gsk_|xai-|pplx-|tvly-|nvapi-|lsv2_|npm_|pypi-|shpat_|ya29\.|SG\.|LTAI"
)
_CLOUD_KEY = "A[KS]IA[0-9A-Z]{16}"
_BEARER = "(?:[Bb]earer|BEARER) "
_PRIVATE_KEY = "-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_SECRET = re.compile(
    rf"{_START}((?:{_KEY_PREFIX})(?=[a-z_-]{{0,64}}(?:[0-9A-Z]|[a-z]{{20}}))"
    rf"[\w-]{{16,}}+(?:\.[\w-]{{16,}}+)?"
    rf"|{_CLOUD_KEY}\b|(?<![_-])eyJ[\w-]{{8,}}+\.[\w-]{{2,}}+\.[\w-]*+)"
    rf"|{_BEARER}(?=[A-Z]?[a-z._-]{{0,64}}\d|[\w.-]{{20}})([\w~+/-]{{3}}[\w.~+/-]{{4,}}[\w~+/-]=*)"
    rf"|({_PRIVATE_KEY}(?:[\w\s+/=:,]|-(?!-))*+(?:-----END [A-Z ]{{0,40}}-----)?)",
    re.ASCII,
)


def _secrets(text: str) -> Iterator[Found]:
    for match in _SECRET.finditer(text):
        yield Found(*match.span(match.lastindex or 0), "SECRET")


def in_ids(text: str) -> Iterator[Found]:
    """Find what cannot be there by chance. Bare digits in an id are far more often a serial."""
    yield from emails(text)
    yield from (found for found in _numbers(text) if text[found.start] == "+")


_EMAIL_HINT = r"@[A-Za-z0-9-]+\.[A-Za-z0-9]"
ID_HINT = rf"{_EMAIL_HINT}|\+\d"

#: Each finder by its hint. Of two that find the same span, the earlier names its kind.
FINDERS: dict[str, Finder] = {
    rf"{_EMAIL_HINT}|:\\*/\\*/[^\s/:@]*:[^\s/\"]+@": _logins_and_emails,
    rf"{_EDGE}(?:{'|'.join(_SHAPES.values())})(?:\b|x\d)": _numbers,
    _IBAN_HINT: _ibans,
    rf"{_EDGE}(?:(?:{_KEY_PREFIX})[\w-]{{8}}|A[KS]IA|eyJ[\w-]+\.)|{_BEARER}|PRIVATE KEY": _secrets,
    any_spelling(rf"(?i:(?:{_PHONE_CUE}){_PHONE_LINK}*\+?\d[\d -]{{6}}|{_PASSWORD_CUE})"): _cued,
}
