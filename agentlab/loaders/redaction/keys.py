"""What the name of a field says about its value."""

import re
from collections.abc import Sequence
from functools import lru_cache

from agentlab.loaders.redaction.patterns import any_spelling

# In these patterns "_" stands for any gap between two words, or none.
_PERSON = (
    "(?:customer|passenger|patient|guest|travell?er|recipient|beneficiary|payee|applicant"
    "|card_holder|account_holder|contact_person)"
)
_ROLE = (
    f"(?:{_PERSON}|user|person|people|contact|member|employee|student|buyer|payer|owner|sender"
    "|receiver|author|attendee|candidate|client|driver|holder|billing|shipping|mother|father"
    "|spouse)s?"
)
_NUMBER = "(?:_(?:number|num|no))"
_KEYS = {
    "EMAIL": "e_mail(?:_address)?|邮箱(?:地址)?|邮件地址",
    "NAME": "(?:first|last|given|family|middle|full|sur|fore|maiden|legal|nick|real)_names?"
    f"|[fl]name|{_ROLE}(?:_(?:info|details|profile|display))?_names?|name_on_card"
    "|姓名|收件人|收货人|寄件人|联系人|持卡人|乘机人|户名|昵称",
    "ADDRESS": "addr(?:ess(?:es)?)?(?:_line)?|street(?:_name)?|house_number|地址|住址|街道|门牌号",
    "POSTCODE": "zip(?:_code)?|post(?:al)?_code|邮编|邮政编码",
    "PHONE": f"(?:(?:tele|cell|mobile)?_phone|mobile|tel|fax|msisdn|whatsapp){_NUMBER}?s?"
    "|contact_number|(?:电话|手机)(?:号码?)?|联系方式",
    "DOB": "dob|date_of_birth|birth_(?:date|day)|生日|出生(?:日期|年月日?)",
    "ID": f"(?:ssn|social_security|passport|national_id|id_card|id_number|tax_id"
    f"|drivers?_licen[cs]e){_NUMBER}?"
    "|(?:身份证|护照|证件)(?:号码?)?",
    "CARD": f"(?:credit|debit|bank)_card|(?:card|cc){_NUMBER}|卡号|银行卡",
    "ACCOUNT": f"iban|bank_account|account{_NUMBER}|银行账号",
    "SECRET": "pass_(?:word|wd|phrase|code)|pwd|secret|(?:api|access|secret|private|app)_key"
    "|(?:access|refresh|auth|id|api|session|bearer|bot)_token|authorization|cookie|cv[vc]"
    "|密码|密钥|口令",
    "TOKEN": "token",
    "PERSON": f"{_PERSON}s?",
}
_TECHNICAL = (
    "(?:ip|ipv|mac|server|client|host|peer|net|network|local|remote|bind|listen|socket|wallet"
    "|contract|memory|web|url|base)_addr(?:ess(?:es)?)?"
    "|(?:ip|mac|url|网络|链接|服务器|接口|下载|网站)_地址"
    "|(?:page|next|continuation|sync|[bep]os|pad|stop|first|last|per)_token"
)
# Members of a personal object that describe it, or its JSON schema, and identify nobody.
_HARMLESS = re.compile(
    r"(?:^|_)(?:id|type|kind|label|country|state|province|region|title|description|format|enum"
    r"|required|pattern|default|ref|lc|length|status|verified|at|country_code|国家|省份?)$"
)
# Members that are personal only beside other personal ones, or inside the right parent.
WEAK = {"name": "FULL_NAME", "名字": "FULL_NAME", "city": "CITY", "城市": "CITY"}

_DIGITS = r"(?=(?:\D*\d){%d})"
_CAPITALISED = r"[^\W\d_a-z](?:\.(?= )|(?:[^\W\d_]|['’·-](?=[^\W\d_]))*+)"
PROPER_NAME = rf"{_CAPITALISED}(?: (?:(?:de|van|von|der|da|la|bin) )*{_CAPITALISED}){{0,3}}"
_HOST = r"[a-z]+://|(?:localhost|0x[0-9a-fA-F]+|[!-~]*[.:@][!-~]*)\Z"

#: For each sort of field, the kind of its pseudonyms and how its value must begin.
_VALUES = {
    "EMAIL": ("EMAIL", r"[^\s@,;]+@[^\s@,;]+\Z"),
    "NAME": ("NAME", r"[^/]+\Z"),
    "FULL_NAME": ("NAME", rf"(?:{PROPER_NAME}|[a-z]+ [a-z]+)\Z"),
    "PERSON": ("NAME", rf"(?=.* ){PROPER_NAME}\Z"),
    "ADDRESS": ("ADDRESS", f"(?!{_HOST})"),
    "POSTCODE": ("ADDRESS", _DIGITS % 1 + r"[\w -]{3,10}\Z"),
    "CITY": ("ADDRESS", ""),
    "PHONE": ("PHONE", _DIGITS % 5 + r"[\d\s().+/-]+(?:(?:x|ext\.?) ?\d+)?\Z"),
    "DOB": ("DOB", _DIGITS % 2 + r".{4,32}\Z"),
    "ID": ("ID", _DIGITS % 4 + r"[\w .-]{5,32}\Z"),
    "CARD": ("CARD", _DIGITS % 12 + r"[\d -]+\Z"),
    "ACCOUNT": ("ACCOUNT", _DIGITS % 6 + r"[0-9A-Za-z -]{6,42}\Z"),
    "SECRET": ("SECRET", r"(?!/(?:home|Users|root|tmp|app)\b|<.*>\Z|\$\{)"),
    "TOKEN": ("SECRET", _DIGITS % 1 + r"[!-~]{12,}\Z"),
    "PRIVATE": ("PRIVATE", ""),
}
# Marks the sort of a field that the user named, whose value goes whatever its shape.
_NAMED = "!"
_FITS = {sort: re.compile(shape, re.DOTALL) for sort, (_, shape) in _VALUES.items()}
_BLANK = re.compile(
    r"(?i:none|null|nil|n/a|nan|true|false|unknown|undefined|not \w+|str|string)"
    r"|\W*(?i:redacted)\W*|[\W_]*"
)
_SORTS = {
    sort: re.compile(f"(?:^|_|(?=[^ -~]))(?:{words.replace('_', '_?')})$")
    for sort, words in {"": _TECHNICAL, **_KEYS}.items()
}


def kind_of(sort: str, value: str) -> str | None:
    """Return the kind of pseudonym for a field's value, unless its shape belies the field."""
    if _BLANK.fullmatch(value):
        return None
    usual = sort.removesuffix(_NAMED)
    if _FITS[usual].match(value):
        return _VALUES[usual][0]
    return None if usual == sort else "PRIVATE"


def is_named(sort: str) -> bool:
    """Tell whether a sort is that of a field which the user named."""
    return sort.endswith(_NAMED)


class Keys:
    """Sorts the names of fields, built-in ones and those that the user added."""

    def __init__(self, named: Sequence[str]) -> None:
        own = ["_".join(map(re.escape, re.findall(r"[^\W_]", name))) for name in named]
        own = [words for words in own if words]
        # A user's name must be the whole of a key, or of its last dotted parts.
        self._own = re.compile(f"(?i)(?<![a-z0-9_-])(?:{_gaps('|'.join(own) or '(?!)')})$")
        self.sort = lru_cache(maxsize=1 << 14)(self._sort)
        words = "|".join(words for sort, words in _KEYS.items() if sort != "TOKEN")
        end = any_spelling(r"""\d?\\*["'*]* *(?:[:=]|：)""")
        #: An RE2 pattern that ends at the colon or equals sign after each name of interest.
        self.hint = f"(?i:(?:{any_spelling(_gaps('|'.join([words, *own])))})_?{end})"
        #: The same for names that matter only if a certain value follows, and its start.
        self.value_hint = (
            rf"""(?i:(?:{_gaps(_ROLE)}(?:.?(?:info|details|profile))?|name){end})"""
            r"""(?: ?[{\[]|(?:\n|\\+n)[ -]+(?:name|first|given):)"""
            rf"""|(?i:token){end} ?\\*["']?[\w.+/-]{{12}}"""
        )

    def is_suspect(self, key: str) -> bool:
        """Tell whether a field is personal, or may hold an object with a person's name."""
        return bool(self.sort(key) or self.sort(f"{key}.name"))

    def member(self, parent: str, key: str, inherited: str | None) -> str | None:
        """Sort a member of an object, given the name and the sort of that object."""
        if inherited and is_named(inherited):
            return (self.sort(key) or inherited).removesuffix(_NAMED) + _NAMED
        if own := self.sort(f"{parent}.{key}", False):
            return own
        words = _words(key)
        if inherited in (None, "PERSON", "TOKEN") or _HARMLESS.search(words):
            is_part = words in ("first", "last", "given", "family", "middle", "full")
            return "NAME" if is_part and _words(parent).endswith("name") else None
        return "CITY" if WEAK.get(words) == "CITY" else inherited

    def _sort(self, key: str, dotted: bool = True) -> str | None:
        words = _words(key)
        sort = next((sort for sort, names in _SORTS.items() if names.search(words)), None)
        if self._own.search(key):
            return (sort or "PRIVATE") + _NAMED
        if sort is None and dotted and "." in key:
            parent, _, last = re.sub(r"\.\d+\b", "", key[-200:]).rpartition(".")
            return self.member(parent, last, self.sort(parent)) if parent else None
        return sort or None


def _words(key: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_a-zA-Z]+", key)).lower()


def _gaps(words: str) -> str:
    return words.replace("_", "[ _.-]?")
