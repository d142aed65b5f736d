"""The HTML pages of `compare` and `bench`."""

import re

from layer_models import chain, rounded

from tflite_ext import bench, compare

NAME = "<script>alert(1)</script>$body"
ESCAPED = "&lt;script&gt;alert(1)&lt;/script&gt;$body"


def test_the_page_has_the_layers_and_what_produced_them():
    report = compare(chain("SIN", 1.1, name=NAME), against=chain("SIN", 1.0), min_sqnr=7.5, seed=42)
    page = report.to_html()
    assert "<script" not in page and ESCAPED in page
    assert f"<title>MUL (node 1), {ESCAPED}: 0.1</title>" in page
    assert "4\N{MULTIPLICATION SIGN}8" in page
    settings = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page))
    assert (settings["min_sqnr"], settings["seed"], settings["kernels"]) == ("7.5", "42", "default")


def test_no_chart_is_empty():
    assert "<svg" in compare(rounded(0.01), against=chain(1.0)).to_html()
    for report in (compare(chain("ABS")), compare(chain("ABS"), against=chain("ABS"))):
        assert "<svg" not in report.to_html() and "is identical" in report.to_html()
    assert "along the graph" not in compare(chain("SIN"), builtins="none").to_html()


def test_the_profile_has_a_row_for_each_step(tmp_path, native):
    model = chain("SIN", "COS", name=NAME)
    result = bench(model, runs=3, warmup=0, kernels="optimized", html=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<script" not in page and ESCAPED in page
    assert page.count('class="number share"') == len(result["profile"] + result["op_totals"]) == 4
