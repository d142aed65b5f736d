"""WAV and FLAC files as inputs."""

import wave

import numpy as np
import pytest
import soundfile

from support.metadata import serialized, stated, with_metadata
from tflite_ext import InputError, ModelBuilder, Notice, Quantization, Runner

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
SAMPLES = np.random.default_rng(0).integers(-32768, 32768, (800, 2)).astype("<i2")


def heard(path, shape, dtype=np.float32, quantization=None, resize=False, **audio):
    builder = ModelBuilder()
    builder.output(builder.input("x", shape, dtype, quantization), "x")
    model = (
        with_metadata(builder.build(), serialized([stated(**audio)])) if audio else builder.build()
    )
    return Runner(model, resize=resize).run(path)["x"]


def wav(folder, samples, rate=16000):
    with wave.open(str(path := folder / "clip.wav"), "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path


@pytest.mark.parametrize(
    "shape", [[800], [1, 800], [1, 800, 1], [-1], [1, -1], [-1, 800], [-1, -1]]
)
def test_channels_are_mixed_down(tmp_path, shape):
    y = heard(wav(tmp_path, SAMPLES), shape)
    np.testing.assert_array_equal(y.ravel(), SAMPLES.mean(axis=1) / 32768)
    assert y.ndim == len(shape)


def test_stereo_takes_the_models_layout(tmp_path):
    path = wav(tmp_path, SAMPLES)
    np.testing.assert_array_equal(heard(path, [1, 800, 2], np.int16)[0], SAMPLES)
    np.testing.assert_array_equal(heard(path, [2, -1], np.int16), SAMPLES.T)
    interleaved = heard(path, [1600], np.int16, rate=16000, channels=2)
    np.testing.assert_array_equal(interleaved, SAMPLES.ravel())


def test_samples_are_scaled_to_the_type(tmp_path):
    path = wav(tmp_path, np.array([[-32768], [-256], [0], [32767]], "<i2"))
    assert heard(path, [-1], np.uint8).tolist() == [0, 127, 128, 255]
    assert heard(path, [-1], np.int32).tolist() == [-(2**31), -(2**24), 0, 32767 << 16]
    assert heard(path, [-1], np.int8, Quantization(1 / 128)).tolist() == [-128, -1, 0, 127]
    assert heard(path, [-1], np.int16, Quantization(1)).tolist() == [-32768, -256, 0, 32767]


@pytest.mark.parametrize(
    ("name", "container", "kind"),
    [
        *(("a.wav", "WAV", kind) for kind in ("PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        ("a.WAV", "WAVEX", "PCM_16"),
        ("a.flac", "FLAC", "PCM_24"),
        ("misnamed.wav", "FLAC", "PCM_16"),
    ],
)
def test_every_format_gives_the_same_values(tmp_path, name, container, kind):
    values = (SAMPLES[:, 0] >> 8) / 128
    soundfile.write(tmp_path / name, values, 16000, kind, format=container)
    np.testing.assert_array_equal(heard(tmp_path / name, [800]), values)


def test_resampling_keeps_a_tone_and_drops_what_would_alias(tmp_path):
    time = np.arange(3 * 44100) / 44100
    tones = 0.4 * np.sin(2 * np.pi * 440 * time) + 0.4 * np.sin(2 * np.pi * 12000 * time)
    soundfile.write(tmp_path / "a.wav", tones, 44100, "FLOAT")
    with pytest.warns(Notice, match="resampled to 16,000 Hz"):
        y = heard(tmp_path / "a.wav", [-1], rate=16000)
    tone = 0.4 * np.sin(2 * np.pi * 440 * np.arange(48000) / 16000)
    assert y.shape == tone.shape
    np.testing.assert_allclose(y[200:-200], tone[200:-200], atol=1e-4)


def test_another_length(tmp_path):
    path = wav(tmp_path, SAMPLES[:, :1].copy())
    with pytest.warns(Notice, match="200 samples of silence"):
        assert heard(path, [1000], np.uint8)[800:].tolist() == [128] * 200
    with pytest.raises(InputError, match=r"800 samples.*takes 500.*stream"):
        heard(path, [500])
    assert heard(path, [1, 500], resize=True).shape == (1, 800)


def test_a_cut_file_is_read_with_a_note(tmp_path):
    path = wav(tmp_path, SAMPLES)
    path.write_bytes(path.read_bytes()[:-1001])
    with pytest.warns(Notice, match="cut short: it has 2,199 of 3,200 bytes"):
        np.testing.assert_array_equal(heard(path, [-1, 2], np.int16), SAMPLES[:549])


def test_what_is_no_audio_is_refused(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", np.tile(SAMPLES, (20, 1)), 16000)
    whole = path.read_bytes()
    for content in (b"", b"<html>404</html>", whole[:30], whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"a\.flac.*not a whole WAV or FLAC"):
            heard(path, [-1])
    with pytest.raises(InputError, match="holds no samples"):
        heard(wav(tmp_path, SAMPLES[:0]), [-1])
    with pytest.raises(InputError, match="as many as a spectrum has"):
        heard(wav(tmp_path, SAMPLES[:257]), [1, 1, 257])
    for shape in ([1, 49, 40], [1, 3, 40]):
        with pytest.raises(InputError, match="no waveform"):
            heard(wav(tmp_path, SAMPLES), shape)


@pytest.mark.parametrize(
    ("model", "sign"),
    [
        ("tflm_micro_speech", "from 0 to 25.9"),
        ("mlperf_ad_int8", "from -84.9 to 14.9"),
        ("arm_ds_cnn_s_int16", "from -247 to 247"),
    ],
)
def test_a_model_that_takes_flat_features_is_given_no_samples(corpus, model, sign):
    runner = Runner(corpus / f"deployed/{model}.tflite")
    for run in (runner.run, runner.stream):
        with pytest.raises(InputError, match=f"is audio, but.*{sign}.*features"):
            run(corpus / "deployed/yes_1000ms.wav")


def test_only_a_window_that_slides_both_ways_shows_float_features(tmp_path):
    strides = {"stride_h": 1, "stride_w": 1}

    def folded(height, width):
        builder = ModelBuilder()
        x, shape = builder.input("x", [1, 800]), [1, 20, 40, 1]
        plane = builder.builtin(
            "RESHAPE", [x, builder.constant(np.int32(shape))], builder.tensor(shape)
        )
        window = np.ones((1, height, width, 1), np.float32)
        operands = [plane, *map(builder.constant, (window, np.float32([0])))]
        builder.output(builder.builtin("CONV_2D", operands, options=strides), "y")
        return builder.build()

    path = wav(tmp_path, SAMPLES)
    with pytest.raises(InputError, match="picture of 20 by 40"):
        Runner(folded(3, 3)).run(path)
    with_a_rate = with_metadata(folded(3, 3), serialized([stated(rate=16000)]))
    for model in (folded(3, 40), folded(3, 1), folded(1, 3), with_a_rate):
        assert Runner(model).run(path)["y"].any()


@pytest.mark.parametrize(("riff", "data"), [(0, 0), (36, 0), (2**32 - 1, 0), (2**32 - 1,) * 2])
def test_a_wav_file_whose_sizes_were_never_filled_in_is_read_whole(tmp_path, riff, data):
    content = bytearray((path := wav(tmp_path, SAMPLES)).read_bytes())
    content[4:8], content[40:44] = riff.to_bytes(4, "little"), data.to_bytes(4, "little")
    path.write_bytes(content)
    with pytest.warns(Notice) as notes:
        np.testing.assert_array_equal(heard(path, [-1, 2], np.int16), SAMPLES)
    assert not any("cut short" in str(each.message) for each in notes)


def test_other_sizes_that_disagree_get_a_note(tmp_path):
    path = wav(tmp_path, SAMPLES)
    path.write_bytes(path.read_bytes() + bytes(400))
    with pytest.warns(Notice, match="400 bytes after its stated end"):
        np.testing.assert_array_equal(heard(path, [-1, 2], np.int16), SAMPLES)
    soundfile.write(path, SAMPLES, 16000, format="RF64")
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.warns(Notice, match="cut short: it has 2,800 of 3,200 bytes"):
        heard(path, [-1])


def test_a_flac_file_of_unknown_length_is_read_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", samples := np.tile(SAMPLES, (50, 1)), 16000)
    content = bytearray(path.read_bytes())
    content[22:26] = bytes(4)
    path.write_bytes(content)
    np.testing.assert_array_equal(heard(path, [-1, 2], np.int16), samples)
    content[22:26] = (50000).to_bytes(4, "big")
    path.write_bytes(content)
    with pytest.warns(Notice, match="cut short: it has 40,000 of 50,000 samples"):
        np.testing.assert_array_equal(heard(path, [-1, 2], np.int16), samples)


def test_integers_that_were_saved_as_floats_are_refused(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.float32([0.5, -1.5]), 16000, "FLOAT")
    assert heard(path, [2]).tolist() == [0.5, -1.5]
    soundfile.write(path, np.float32([5, -31000]), 16000, "FLOAT")
    with pytest.raises(InputError, match="size 31000, but audio runs from -1 to 1"):
        heard(path, [2], np.int16)
