"""`nnrun ops` stays readable with hundreds of ops."""

import json

from support.command import nnrun


def test_large_families_are_listed_by_name():
    text = nnrun("ops").stdout
    assert "\nmaths     Acos, Acosh, Add," in text and "The inverse cosine" not in text
    assert max(map(len, text.splitlines())) <= 80


def test_ops_and_families_can_be_asked_for():
    listed = json.loads(nnrun("ops", "FlexEinsum", "Audio", "--json").stdout)["ops"]
    assert (listed[0]["name"], listed[0]["options"]) == ("Einsum", {"equation": "text (required)"})
    assert {op["family"] for op in listed[1:]} == {"audio"}
    assert "no op or family is called 'Einsom'" in nnrun("ops", "Einsom", status=2).stderr
