"""Running, storing and debugging a Python pipeline, and the arrays that go in and out."""

import ctypes
import io
import json
import pickle
import threading

import anabranch as ab
import numpy as np
import pytest
import torch
from PIL import Image

from harness import CPU, SAMPLES, decode, jpeg, noise, write_pictures

PICTURES = [noise(20 + i, 31 - i) // (1 + 3 * (i % 2)) for i in range(6)]
FIELDS = {"image": [jpeg(pixels) for pixels in PICTURES], "label": list(range(6))}


def jitter(image):
    for _ in range(ab.randint(0, 3)):
        if ab.coin():
            continue
        image = (image + ab.uniform(0, 9)).astype(np.uint8)
    return image


@ab.pipeline
def train(image, label):
    image = ab.random_resized_crop(ab.decode_image(image), size=(8, 8))
    if ab.coin(0.5):
        image = ab.horizontal_flip(image)
    if ab.mean(image) < 60:
        image = ab.equalize(image)
    crops = [ab.random_crop(image, 4) for _ in range(8)]
    image = ab.one_of(jitter(image), [ab.vertical_flip, lambda x: x // ab.randint(1, 3)])
    return {"image": image, "crops": np.stack(crops), "label": label * ab.parameter("scale", 1)}


def run(pipeline, fields=FIELDS, device="reference", seed=3, **options):
    out = pipeline.run(fields, device=device, seed=seed, **options)
    return {name: np.asarray(column) for name, column in out.items()}


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], name, strict=True)


@pytest.fixture(scope="module")
def expected():
    return run(train)


def test_every_device_gives_the_same(target, expected):
    assert_same(run(train, device=target), expected)
    assert run(train, device=target, parameters={"scale": 3})["label"].tolist() == [
        0,
        3,
        6,
        9,
        12,
        15,
    ]


def test_draws_follow_seed_epoch_and_id_alone(expected):
    last = {name: column[4:] for name, column in FIELDS.items()}
    assert_same(run(train, last, ids=[4, 5]), {name: x[4:] for name, x in expected.items()})
    for options in {"seed": 4}, {"epoch": 1}, {"seed": None}:
        assert not np.array_equal(run(train, **options)["crops"], expected["crops"])
    assert all(len({crop.tobytes() for crop in crops}) > 4 for crops in expected["crops"])


def test_a_spec_and_a_pickle_give_the_same(expected, tmp_path):
    assert_same(run(ab.Pipeline.from_json(train.to_json())), expected)
    assert pickle.loads(pickle.dumps(train)) is train
    local = ab.pipeline(lambda image, label: train(image, label))
    assert_same(run(pickle.loads(pickle.dumps(local))), run(local))


def test_the_launcher_runs_the_spec(expected, tmp_path):
    data = write_pictures(tmp_path / "data", PICTURES)
    (tmp_path / "spec.json").write_text(train.to_json({"kind": "image_folder", "root": "data"}))
    out = CPU.run(tmp_path / "spec.json", data, tmp_path / "out", "--seed", 3)
    np.testing.assert_array_equal(out["image"], expected["image"])


def test_python_draws_as_the_same_spec_written_by_hand_does():
    @ab.pipeline
    def basic(image, label):
        image = ab.random_resized_crop(ab.decode_image(image), size=(224, 224))
        if ab.coin(0.5):
            image = ab.horizontal_flip(image)
        mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
        return {"image": ab.normalize(image, mean, std), "label": label}

    assert_same(
        run(basic, device="cpu"), run(ab.Pipeline.from_json(SAMPLES / "basic.json"), device="cpu")
    )


def test_eager_mode_sees_real_values_and_the_same_draws(expected, capsys):
    assert_same(run(train, eager=True), expected)

    @ab.pipeline
    def chatty(label, sample_id):
        draw = ab.uniform() if label % 2 else ab.uniform(2, 3)
        print(sample_id, label, f"{draw:.4f}")
        if label == 2:
            ab.drop()
        return {"draw": draw}

    out = chatty.run(FIELDS, seed=1, ids=range(10, 16), eager=True)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 6
    assert lines[1] == f"11 1 {out['draw'][1]:.4f}"
    assert out.ids.tolist() == [10, 11, 13, 14, 15]
    assert_same(dict(out), run(chatty, seed=1, ids=range(10, 16)))


def test_ops_take_real_values_outside_a_pipeline():
    image, boxes = ab.horizontal_flip((PICTURES[0], ab.Boxes(np.float32([[1, 2, 4, 6]]))))
    np.testing.assert_array_equal(image, PICTURES[0][:, ::-1])
    assert (boxes.tolist(), (boxes * 2).max()) == ([[27, 2, 30, 6]], 60)
    assert np.asarray(ab.horizontal_flip((image, boxes))[1]).tolist() == [[1, 2, 4, 6]]


def test_results_have_the_form_that_the_function_returns():
    pair = ab.pipeline(lambda label, offset=5: (label + offset, -label))
    for pipeline in pair, ab.Pipeline.from_json(pair.to_json()):
        first, second = pipeline.run({"label": [1, 2]}, device="reference")
        assert (first.tolist(), second.tolist()) == ([6, 7], [-1, -2])
    assert pair.run({"label": [1], "offset": [9], "unused": ["text"]}, device="reference")[0] == [
        10
    ]


@pytest.mark.parametrize("eager", [False, True])
def test_what_an_op_gives_can_be_returned_as_it_is(eager):
    fields, options = {"x": PICTURES[:1]}, {"device": "reference", "eager": eager}
    pair = ab.pipeline(lambda x: ab.vertical_flip((x, ab.Mask(x[..., 0])))).run(fields, **options)
    named = ab.pipeline(lambda x: ab.vertical_flip({"a": x, "b": x})).run(fields, **options)
    np.testing.assert_array_equal(pair[1][0], PICTURES[0][::-1, :, 0])
    np.testing.assert_array_equal(named["b"][0], PICTURES[0][::-1])


def test_a_list_of_small_planar_images_is_not_taken_for_hwc():
    with pytest.raises(ab.CompileError, match="channels must come last"):
        run(ab.pipeline(lambda x: ab.vertical_flip(x)), {"x": [np.zeros((3, 32, 32), np.uint8)]})


def test_fields_come_as_users_have_them():
    identity = ab.pipeline(lambda x: {"x": x})
    array = noise(4, 6)
    for samples, values in [
        ([Image.fromarray(array)], [array]),
        (torch.from_numpy(array).permute(2, 0, 1), array.transpose(2, 0, 1)),
        (np.asfortranarray(array.astype(">f8")), array.astype(np.float64)),
        ([torch.tensor(1.5, requires_grad=True), torch.tensor(2.0)], np.float32([1.5, 2])),
        (torch.tensor([1.5, -3], dtype=torch.bfloat16), np.float32([1.5, -3])),
        ((True, False), np.array([True, False])),
        ([bytearray(b"ab"), b"cd"], np.uint8([[97, 98], [99, 100]])),
        ([[[1, 2]], [[3, 4]]], np.array([[[1, 2]], [[3, 4]]])),
        (np.zeros((0, 3), np.uint32), np.zeros((0, 3), np.uint32)),
        ([5, 2**63 + 1], np.uint64([5, 2**63 + 1])),
    ]:
        np.testing.assert_array_equal(run(identity, {"x": samples})["x"], values, strict=True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"image": FIELDS["image"]}, "there is no field 'label'; the fields are 'image'"),
        ({"image": FIELDS["image"], "labels": [1]}, "the fields are 'image', 'labels'"),
        ({**FIELDS, "label": [1]}, "'label' has 1 samples, but the fields before it have 6"),
        ({**FIELDS, "image": ["a.jpg"] * 6}, "field 'image': a sample must be bytes, a number or"),
        ({**FIELDS, "image": b"one"}, "field 'image': it must be an array or a list of samples"),
        ({**FIELDS, "image": [b"a", *PICTURES[1:]]}, r"sample 1 is uint8\[21,30,3\], but sample 0"),
        ({**FIELDS, "image": [b"text"] * 6}, "sample 0: cannot decode"),
    ],
)
def test_a_bad_field_is_named(fields, message):
    with pytest.raises(ab.Error, match=message):
        run(train, fields)


def test_outputs_are_shared_through_dlpack_and_can_go_back_in(target):
    decoder = ab.pipeline(lambda image, label: {"image": ab.decode_image(image), "label": label})
    out = decoder.run(FIELDS, device=target)
    assert out["image"].shape == (6, None, None, 3)
    if target != "cuda":
        assert torch.from_dlpack(out["label"]).data_ptr() == out["label"].ctypes.data
    again = ab.pipeline(lambda image, label: image[::-1] + label.astype(np.uint8)).run(
        out, device=target
    )
    for row, file in enumerate(FIELDS["image"]):
        pixels = decode(io.BytesIO(file))
        np.testing.assert_array_equal(np.from_dlpack(out["image"][row], device="cpu"), pixels)
        np.testing.assert_array_equal(again[row], pixels[::-1] + row)


def test_one_tensor_can_be_several_outputs(target):
    def repeat(x):
        doubled = x * 2
        return {"a": doubled, "b": doubled, "c": doubled, "d": x, "e": x}

    x = np.arange(24, dtype=np.float32).reshape(2, 4, 3)
    out = run(ab.pipeline(repeat), {"x": x}, target)
    for name, values in repeat(x).items():
        np.testing.assert_array_equal(out[name], values, name)


def get_address(array):
    """Returns the first member of the array's DLTensor, on any device."""
    prototype = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )
    capsule = array.__dlpack__()
    return prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")[0]


def test_a_held_ragged_output_does_not_hold_the_others(target):
    if target == "reference":
        pytest.skip("the reference device has no pool whose reuse would show")
    pipeline = ab.pipeline(lambda n: {"large": ab.ones((n, 100)), "small": ab.ones((n // 100,))})
    held, addresses = [], set()
    for _ in range(8):
        out = pipeline.run({"n": np.array([300, 200])}, device=target)
        held.append(out["small"])
        addresses.add(get_address(out["large"][0]))
        del out
    assert [len(np.asarray(column[0])) for column in held] == [3] * 8
    assert len(addresses) <= 4


def test_a_held_output_is_never_overwritten_and_threads_may_share_a_pipeline(target):
    double = ab.pipeline(lambda x: x * 2)
    results = {}

    def work(i):
        results[i] = double.run({"x": np.full((2, 9), i)}, device=target)

    threads = [threading.Thread(target=work, args=(i,)) for i in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [np.asarray(results[i]).max() for i in range(8)] == list(range(0, 16, 2))


def test_a_host_callback_runs_once_for_each_sample_that_reaches_it(target):
    seen = []

    def ranked(x, label):
        seen.append(label)
        if label == 5:
            raise ab.SampleError("five")
        return np.sort(x, axis=None)[:label]

    @ab.pipeline
    def f(image, label):
        x = image[0, :, 0] // 2
        if label % 2:
            x = ab.host_callback(ranked, x, label, dtype=np.uint8, shape=[None])
        return {"x": x + 1}

    out = f.run({**FIELDS, "image": PICTURES}, device=target, on_error="skip")
    assert sorted(seen) == [1, 3, 5]
    assert [(i, message.split("\n")[0]) for i, message in out.failures] == [(5, "five")]
    for label, x in enumerate(out["x"]):
        row = PICTURES[label][0, :, 0] // 2
        np.testing.assert_array_equal(x, (np.sort(row)[:label] if label % 2 else row) + 1)
    broken = ab.pipeline(lambda label: ab.host_callback(lambda n: {}[n], label, dtype=int))
    with pytest.raises(KeyError):
        broken.run(FIELDS, device=target)


def test_the_spec_has_the_users_names_and_lines():
    steps = json.loads(train.to_json())["steps"]
    assert steps[1]["set"].startswith("image#")
    assert steps[1]["to"].startswith("random_resized_crop(")
    assert "test_pipeline.py:" in steps[1]["at"]
