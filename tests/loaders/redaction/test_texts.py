"""What goes from a text and what stays. Each text also passes through a table's fast search."""

import json
import re
from urllib.parse import quote

import pyarrow as pa
import pytest
import re2
from hypothesis import given, settings
from hypothesis import strategies as st

from agentlab.loaders.redaction import PSEUDONYM, Redactor
from agentlab.settings import Settings

REDACTOR = Redactor(b"key", Settings(redact_fields=("loyalty_no", "会员号")))
# Joined here so that no scanner takes this file for a leak.
KEY = "sk-" + "proj-Ab3dEf6hIj9lMn2pQr5tUv8x"
TOKEN = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEow+/AAKC\nAQEA==\n-----END RSA PRIVATE KEY-----"

VALUES = {
    "EMAIL": ["a.b+c@mail.example.co.uk", "o'neil@example.com", "josé@example.es", "123@qq.com"],
    "PHONE": [
        *("13812345678", "138 1234 5678", "+86 138-1234-5678", "+8613812345678", "010-62345678"),
        *("0755-8123 4567", "(415) 555-2671", "415.555.2671", "1-800-555-0199", "+14155552671"),
        *("+44 20 7946 0958", "+44 (0)20 7946 0958", "020 7946 0958", "07700 900123"),
        *("+33 6 12 34 56 78", "06 12 34 56 78", "+49 30 901820", "0049 30 12345678"),
        *("+91 98765 43210", "(11) 91234-5678", "03-1234-5678", "+852 2123 4567", "+6591234567"),
    ],
    "ID": ["11010519491231002X", "11010519491231002x", "110105 19491231 002X", "078-05-1120"],
    "CARD": ["4111111111111111", "5500-0000-0000-0004", "3782 822463 10005", "6200000000000000000"],
    "ACCOUNT": ["DE89370400440532013000", "GB29 NWBK 6016 1331 9268 19", "nl91abna0417164300"],
    "SECRET": [KEY, TOKEN, PEM, "ghp_" + "a1B2" * 9, "AKIA" + "IOSFODNN7EXAMPLE"],
}
EVERY = [(kind, value) for kind, values in VALUES.items() for value in values]


def redact(text):
    result = REDACTOR.text(text)
    column = REDACTOR.table(pa.table({"input": ["x1", text, None, "2x"]}))["input"]
    assert column.to_pylist() == ["x1", result, None, "2x"]
    assert REDACTOR.text(result) == result
    return result


def kinds(text):
    return re.sub(PSEUDONYM, r"<\1>", redact(text))


@pytest.mark.parametrize(("kind", "value"), EVERY)
def test_a_value_gets_one_pseudonym_wherever_it_stands(kind, value):
    mask = redact(value)
    assert re2.fullmatch(PSEUDONYM, mask)[1] == kind
    assert mask in REDACTOR.pseudonyms(value)
    places = [
        "Use {}, thanks.".format,
        "请用{}谢谢".format,
        "({})".format,
        lambda v: json.dumps({"a": f"one\n{v}\ntwo"}),
        lambda v: json.dumps(json.dumps({"a": f"号{v}号\t{v}"})),
        lambda v: f"https://example.com/?to={quote(v)}&n=1",
        lambda v: repr({"a": [f"x\n{v}"]}) if "'" not in value else v,
    ]
    for place in places:
        assert redact(place(value)) == place(mask)


@pytest.mark.parametrize(
    "spellings",
    [
        [
            "a.b@example.com",
            "A.B@Example.COM",
            "ａ．ｂ＠ｅｘａｍｐｌｅ．ｃｏｍ",
            "a.b%40example.com",
        ],
        ["13812345678", "+86 138 1234 5678", "008613812345678", "１３８１２３４５６７８"],
        ["(415) 555-2671", "+1 415 555 2671", "1-415-555-2671", "415\u2011555\u20112671"],
        ["+44 20 7946 0958", "020 7946 0958", "+44 (0)20 7946 0958"],
        ["4111111111111111", "4111 1111 1111 1111", "4111\xa01111\xa01111\xa01111"],
    ],
)
def test_spelling_does_not_change_the_pseudonym(spellings):
    assert len({redact(spelling) for spelling in spellings}) == 1


def test_pseudonyms_depend_on_the_value_and_the_key():
    assert len({redact(f"user{n}@example.com") for n in range(300)}) == 300
    other = Redactor(b"other", Settings())
    assert other.text("a@example.com") != redact("a@example.com")
    assert other.seed != REDACTOR.seed


@pytest.mark.parametrize(
    "text",
    [
        "Order #W2378156, items 4202497723 and 1762337868, ORD-415-555-2671, 112-1234567-1234567",
        '{"order_id": "4111111111111111", "duration_ns": 13812345678} 订单号13812345678',
        "1Z999AA10123456784 9400111899223197428490 SF1234567890123 LX123456789CN",
        "2026-03-01 10:00:00+08:00, 01-02-2024 10:30, 05 06 2024, 20260301100000, 09:15-10:45",
        "1798880966 1798880966123 1798880966123456 1798880966123456789 1798880966.1381234567",
        "$1,234,567.89, +1234567.89, +12.500.000, 0.13812345678, ¥13812345678, 100 200 3000",
        "v1.2.3 pkg@1.2.3 icon@2x.png 192.168.100.1000 10.0.0.1:8080 ISBN 978-0-306-40615-7",
        "550e8400-e29b-41d4-a716-446655440000 ab13812345678cd de89370400440532a13000",
        "4111111111111112 110105194912310021 DE89370400440532013001",
        "task-management-and-planning-1 sk-learn-is-a-library-name the bearer of bad news",
        '{"name": "Desk Lamp", "price": 3, "max_tokens": 100, "token": "Hello", "mobile": true}',
        '{"ip_address": "10.0.0.1", "address": "127.0.0.1", "server": {"address": "db.local"}}',
        '{"name": "send_email", "arguments": {"email": null}, "full_name": "owner/repo"}',
        '{"next_page_token": "a1b2c3d4e5f6g7h8", "hotel": "Grand", "zip": "files.zip"}',
        '{"first_name": {"type": "string", "description": "A name"}, "required": ["first_name"]}',
        '{"address": {"type": "object", "properties": {"city": {"type": "string"}}}}',
        '{"text": "Enter your password:", "b": "Your address: ", "c": 1}',
        "first_name: The first name of the user.\npassword: str\nYour address: we need it soon",
        "Send your address:\n- Order ID: 12345\n- Total: 30",
        "My password is wrong. IP地址：10.0.0.1",
    ],
)
def test_what_is_not_personal_survives(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgres://app:s3cr%40t@db.example.com/x", "postgres://app:<SECRET>@db.example.com/x"),
        ("Authorization: Bearer abc123def456", "Authorization: Bearer <SECRET>"),
        ("my phone number is 4155552671.", "my phone number is <PHONE>."),
        ("电话是62345678，密码是abc123。", "电话是<PHONE>，密码是<SECRET>。"),
        ("4111 1111 1111 1111 123", "<CARD> 123"),
        ("+44 20 7946 0958 12 times", "<PHONE> 12 times"),
        ("13812345678 13912345678/13712345678", "<PHONE> <PHONE>/<PHONE>"),
        ("Any time: 13812345678 or 415-555-2671x12", "Any time: <PHONE> or <PHONE>x12"),
        ("Tel-13812345678", "Tel-<PHONE>"),
        ('{"to": 13812345678, "cc": [1, 13812345678]}', '{"to": "<PHONE>", "cc": [1, "<PHONE>"]}'),
        ('["a, 13812345678, b"]', '["a, <PHONE>, b"]'),
        ('{"firstName":"Aa","dob":"1990-04-05"}', '{"firstName":"<NAME>","dob":"<DOB>"}'),
        (
            '{"name": {"first": "Aa", "last": "Bb"}}',
            '{"name": {"first": "<NAME>", "last": "<NAME>"}}',
        ),
        ('{"name": "Aa Bb", "email": "a@b.cn"}', '{"name": "<NAME>", "email": "<EMAIL>"}'),
        ('{"passengers": [{"name": "Aa"}]}', '{"passengers": [{"name": "<NAME>"}]}'),
        (
            '{"user": {"name": "Aa", "cart": [{"name": "Lamp"}], "dob": "1 May 1990"}}',
            '{"user": {"name": "<NAME>", "cart": [{"name": "Lamp"}], "dob": "<DOB>"}}',
        ),
        (
            '{"address": {"lines": ["1 A St"], "city": "Cc", "zip": 19122, "country": "US"}}',
            '{"address": {"lines": ["<ADDRESS>"], "city": "<ADDRESS>", "zip": "<ADDRESS>", '
            '"country": "US"}}',
        ),
        (
            '{"name": "Grand Hotel", "rating": 4, "address": "1 A St"}',
            '{"name": "Grand Hotel", "rating": 4, "address": "<ADDRESS>"}',
        ),
        ('{"password": "a\\"b\\\\", "n": 1}', '{"password": "<SECRET>", "n": 1}'),
        ('{"n": 1, "street": "1 A St, cut sho', '{"n": 1, "street": "<ADDRESS>'),
        (
            "{'last_name': \"O'Aa\", 'phone': '555-0100'}",
            "{'last_name': \"<NAME>\", 'phone': '<PHONE>'}",
        ),
        ("User(name='Aa Bb', dob='1990-04-05')", "User(name='<NAME>', dob='<DOB>')"),
        ("- email: a@b.cn\n  name: Aa Bb\n", "- email: <EMAIL>\n  name: <NAME>\n"),
        ("- name: Aa Bb\n  dob: 1990-04-05", "- name: <NAME>\n  dob: <DOB>"),
        ("user:\n  name: Aa Bb\nname: Lamp", "user:\n  name: <NAME>\nname: Lamp"),
        (
            "address:\n  line: 1 A St\n  state: TX\nn: 1",
            "address:\n  line: <ADDRESS>\n  state: TX\nn: 1",
        ),
        ("**Address:** 1 A St. Apt 2. Thanks", "**Address:** <ADDRESS>. Thanks"),
        ("Shipping address:\n1 A St\n\nTotal 3", "Shipping address:\n<ADDRESS>\n\nTotal 3"),
        ("/x?last_name=Aa&api_key=abc123&n=1", "/x?last_name=<NAME>&api_key=<SECRET>&n=1"),
        ("DB_PASSWORD=letmein\nPORT=1", "DB_PASSWORD=<SECRET>\nPORT=1"),
        (
            "姓名：张三，收货地址：北京市某路1号，数量：2",
            "姓名：<NAME>，收货地址：<ADDRESS>，数量：2",
        ),
        (json.dumps({"姓名": "张三"}), '{"\\u59d3\\u540d": "<NAME>"}'),
        (
            '{"loyaltyNo": 7, "old_loyalty_no": 8}',
            '{"loyaltyNo": "<PRIVATE>", "old_loyalty_no": 8}',
        ),
        (
            '{"loyalty_no": {"id": "x"}} 我的会员号：A1，好',
            '{"loyalty_no": {"id": "<PRIVATE>"}} 我的会员号：<PRIVATE>，好',
        ),
        (
            '{"first_name": "Qq", "note": "Hi Qq, qq"}',
            '{"first_name": "<NAME>", "note": "Hi <NAME>, qq"}',
        ),
        ('{"first_name": "May", "day": "May 20"}', '{"first_name": "<NAME>", "day": "May 20"}'),
    ],
)
def test_context_tells_what_is_personal(text, expected):
    assert kinds(text) == expected
    if "\\" not in text:
        assert json.loads(kinds(json.dumps({"inner": text})))["inner"] == expected


def test_a_field_and_a_sentence_agree():
    assert json.loads(redact('{"phone": "+86 138 1234 5678"}'))["phone"] == redact("13812345678")
    stored = json.loads(redact('{"full_name": "Aa Bb", "loyalty_no": "L-1"}'))
    assert stored["full_name"] in REDACTOR.pseudonyms("aa  bb")
    assert stored["loyalty_no"] in REDACTOR.pseudonyms("l-1")


KEYS = ["address", "first_name", "name", "password", "phone", "user", "loyalty_no", "email", "x"]
PIECES = [*KEYS, *(value for _, value in EVERY[::3]), *"\"'\\\n :=,{}[]%-号", ": ", "Aa", "1 A St"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
documents = st.recursive(
    texts | st.sampled_from([13812345678, 4111111111111111, -1, 19122, 0.5, None, True]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
        | inner.map(json.dumps)
        | inner.map(repr)
    ),
    max_leaves=8,
)


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return [shape(item) for item in value] if isinstance(value, list) else None


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(documents, st.booleans())
def test_json_keeps_its_shape(document, ascii_only):
    result = redact(json.dumps([document], ensure_ascii=ascii_only))
    assert shape(json.loads(result)) == shape([document])


@pytest.mark.parametrize(
    "unit", ["a", "1", "1 ", "\\", "a@", "eyJ", "sk-", '{"user":', "address:\n", "password='", "%"]
)
def test_a_long_repetitive_text_is_read_to_its_end(unit):
    """A pattern that backtracks would never finish."""
    text = unit * (200_000 // len(unit)) + f' " a@example.com 13812345678 {KEY}'
    result = REDACTOR.text(text)
    assert not any(value in result for value in ("a@example.com", "13812345678", KEY))


def test_no_value_is_lost_between_the_blocks_of_a_long_text():
    line = f"a@example.com 4111 1111 1111 1111 order 13812345678 {PEM}\n"
    assert redact(line * 3000) == redact(line) * 3000
