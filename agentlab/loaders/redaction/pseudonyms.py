"""What a personal value is replaced with."""

import hashlib
import re
import unicodedata

KINDS = ("EMAIL", "PHONE", "ID", "CARD", "ACCOUNT", "SECRET", "NAME", "ADDRESS", "DOB", "PRIVATE")

# Consonants spell no word and hold no number that an analysis could mistake for a claim.
# Thirteen of them carry 56 bits.
_LETTERS = "bcdfghjklmnpqrstvwxz"
_LENGTH = 13
SUFFIX = f"_[{_LETTERS}]{{{_LENGTH}}}"

#: Matches a pseudonym, in Python and in RE2. Group 1 is its kind.
PSEUDONYM = f"({'|'.join(KINDS)}){SUFFIX}"

_DIALLED = re.compile(r"[\d\s().+/-]+")
# Country codes are prefix-free: these have one or two digits, and all others three.
_COUNTRY = re.compile(
    r"^(?:\+|00)(?:[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|\d{3})"
)


def pseudonym(key: bytes, kind: str, value: str) -> str:
    """Return the stand-in for a value, the same for every spelling of it."""
    data = f"{kind}:{_canonical(kind, value)}".encode()
    number = int.from_bytes(hashlib.blake2b(data, key=key, digest_size=16).digest())
    letters = []
    for _ in range(_LENGTH):
        number, index = divmod(number, len(_LETTERS))
        letters.append(_LETTERS[index])
    return f"{kind}_{''.join(letters)}"


def _canonical(kind: str, value: str) -> str:
    # The number of backslashes depends on how deep in JSON the value lies.
    value = value.replace("\\", "").strip()
    if kind == "SECRET":
        return value
    value = unicodedata.normalize("NFKC", value).casefold()
    if kind == "PHONE" and _DIALLED.fullmatch(value):
        return _subscriber(value)
    return re.sub(r"\s+" if kind in ("EMAIL", "PRIVATE") else r"[\W_]+", "", value)


def _subscriber(phone: str) -> str:
    """Drop what depends on where a number is dialled from."""
    digits = _COUNTRY.sub("", re.sub(r"[^\d+]", "", phone)).lstrip("0")
    if len(digits) == 13:
        digits = digits.removeprefix("86")
    return digits.removeprefix("1") if len(digits) == 11 else digits
