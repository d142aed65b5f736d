"""Converted models with tokenisers, tables and embeddings, and what TensorFlow makes of them.

`python -m tensorflow_oracle.text_models`, run in tests/, rewrites the small ones that the default
suite replays without TensorFlow.
"""

import functools
import io
import tempfile
from pydoc_data.topics import topics

import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text as text

from support.paths import ROOT
from support.recorded_cases import RecordedModel, save_cases

RECORDED = ROOT / "tests/tensorflow_ops/recorded/text_models.json.gz"
SMALL_BYTES = 20_000
PIECES = [
    "[UNK]",
    "the",
    "a",
    "ab",
    "abc",
    "##b",
    "##c",
    "##bc",
    "##s",
    "un",
    "##é",
    "é",
    "中",
    ",",
    "#",
    "###",
    "in",
    "##to",
    "it",
    "##'",
]
PARTS = [
    *[
        "the",
        "a",
        "abc",
        "abcs",
        "unbc",
        "into",
        "it's",
        "#",
        "##",
        "##b",
        "A",
        "É",
        "É",
        "é",
        "中",
        "文",
        ",",
        ".",
        "¿",
        "😀",
        "ﬁ",
        "①",
        "xyz",
    ],
    "\0",
    "a" * 99,
]
GAPS = ["", "", " ", " ", "  ", "\t", "\n", "\xa0"]
MODELS = {}


def sentences(count, gaps=GAPS):
    rng = np.random.default_rng(0)
    parts, gaps = np.array(PARTS, object), np.array(gaps, object)
    drawn = ("".join(rng.choice(parts, n) + rng.choice(gaps, n)) for n in rng.integers(0, 7, count))
    return np.array([sentence.encode() for sentence in drawn], object)


@functools.cache
def trained(rule):
    """The rule "few" maps two characters, which keeps the model small enough to record."""
    lines, model = "\n".join(topics.values()).splitlines()[:800], io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as few:
        print("41\t61", "FB01\t66 69", sep="\n", file=few, flush=True)
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            vocab_size=130,
            minloglevel=2,
            **{"normalization_rule_tsv": few.name} if rule == "few" else {},
        )
    return model.getvalue()


def table(keys, values, default):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def with_offsets(tokenizer):
    return lambda x: [each.to_tensor() for each in tokenizer.tokenize_with_offsets(x)]


def there_and_back(tokenizer):
    return lambda x: [(y := tokenizer.tokenize(x)).to_tensor(), tokenizer.detokenize(y)]


def model(name, make, use, inputs=sentences):
    MODELS[name] = make, use, inputs


for name, rule, flags in [
    ("plain", "few", {}),
    ("marked", "nmt_nfkc", {"add_bos": True, "add_eos": True}),
    ("reversed", "few", {"add_eos": True, "reverse": True}),
]:
    for kind in (text.SentencepieceTokenizer, text.FastSentencepieceTokenizer):
        make = functools.partial(
            lambda kind, rule, flags: kind(trained(rule), **flags), kind, rule, flags
        )
        model(f"{kind.__name__} {name}", make, there_and_back)
model(
    "SentencepieceTokenizer pieces",
    lambda: text.SentencepieceTokenizer(trained("few"), out_type=tf.string, add_bos=True),
    lambda t: lambda x: [*there_and_back(t)(x), t.id_to_string(t.string_to_id(x)), t.vocab_size()],
)
model(
    "SentencepieceTokenizer best three",
    lambda: text.SentencepieceTokenizer(trained("few"), nbest_size=3, return_nbest=True),
    lambda t: lambda x: [t.tokenize(x).to_tensor()],
)
for whole in (False, True):
    for kind in (tf.int64, tf.string):
        make = functools.partial(
            text.FastWordpieceTokenizer,
            PIECES,
            token_out_type=kind,
            no_pretokenization=whole,
            max_bytes_per_word=50,
        )
        model(f"FastWordpiece {whole} {kind.name}", make, with_offsets)
model(
    "FastWordpiece and back",
    lambda: text.FastWordpieceTokenizer(
        PIECES, no_pretokenization=True, support_detokenization=True
    ),
    there_and_back,
)
model(
    "FastBert",
    lambda: text.FastBertTokenizer(PIECES, lower_case_nfd_strip_accents=True),
    with_offsets,
)
for flags in (
    {},
    {"split_unknown_characters": True, "max_chars_per_token": 2},
    {"unknown_token": None},
):
    model(
        f"Wordpiece {flags}",
        lambda: table(PIECES, tf.range(len(PIECES), dtype=tf.int64), -1),
        lambda vocabulary, flags=flags: with_offsets(
            text.WordpieceTokenizer(vocabulary, token_out_type=tf.string, **flags)
        ),
    )
model(
    "Whitespace",
    text.WhitespaceTokenizer,
    with_offsets,
    functools.partial(sentences, gaps=GAPS[:-1]),
)
model(
    "two tables",
    lambda: [table(np.int64([7, -2]), [0.5, 2.0], -1.0), table(np.int32([7, 3]), ["x", "y"], "")],
    lambda t: lambda x: [t[0].lookup(x), t[1].lookup(tf.cast(x, tf.int32)), t[0].size()],
    lambda count: np.arange(count) % 12 - 3,
)


def embedded(weights):
    def run(x):
        words = tf.strings.split(x).to_sparse()
        ids = words.with_values(tf.strings.to_hash_bucket_fast(words.values, 5))
        return [tf.nn.safe_embedding_lookup_sparse(weights, ids, combiner="sum")]

    return run


model("embedding", lambda: tf.Variable(np.arange(15, dtype="f4").reshape(5, 3)), embedded)


def record(name, count):
    make, use, inputs = MODELS[name]
    module, x = tf.Module(), inputs(count)
    module.made = make()
    run = use(module.made)
    module.run = tf.function(lambda x: {f"y{n}": y for n, y in enumerate(run(x))}, autograph=False)
    with tempfile.TemporaryDirectory() as folder:
        spec = tf.TensorSpec([None], tf.as_dtype(x.dtype))
        tf.saved_model.save(module, folder, module.run.get_concrete_function(spec))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.allow_custom_ops = True
        converter.target_spec.supported_ops = [
            tf.lite.OpsSet.TFLITE_BUILTINS,
            tf.lite.OpsSet.SELECT_TF_OPS,
        ]
        content = converter.convert()
    outputs = {key: np.array(y.numpy()) for key, y in module.run(tf.constant(x)).items()}
    return RecordedModel(name, content, x, outputs)


if __name__ == "__main__":
    recorded = (record(name, 40) for name in MODELS)
    save_cases(RECORDED, [each for each in recorded if len(each.content) < SMALL_BYTES])
