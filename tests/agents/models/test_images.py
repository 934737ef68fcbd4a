"""Whatever is attached to an issue, the models' APIs take what is sent."""

import io

import PIL.Image
import pytest

from autodev.agents.models import Image, UserTurn
from autodev.agents.models.images import fitted
from autodev.app.testing import model_limits
from support.images import picture


def sent(*files):
    turn = fitted(UserTurn("See.", tuple(Image("image/png", data) for data in files)))
    sources = [{"media_type": image.media_type, "data": image.encoded} for image in turn.images]
    assert list(model_limits.complaints({"model": "claude", "max_tokens": 1}, sources)) == []
    return turn


def sizes(turn):
    return [PIL.Image.open(io.BytesIO(image.data)).size for image in turn.images]


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_that_fits_is_untouched_and_gets_its_true_type(format):
    data = picture(format=format)
    assert sent(data) == UserTurn("See.", (Image(f"image/{format.lower()}", data),))


@pytest.mark.parametrize(
    ("size", "mode", "pieces"),
    [
        ((100, 9000), "RGB", [(100, 2250)] * 4),
        ((9000, 1), "P", [(2250, 1)] * 4),
        ((1, 60_000), "LA", [(1, 2576)] * 8),
        ((2600, 1300), "1", [(2576, 1288)]),
    ],
)
def test_a_large_image_is_scaled_down_and_a_long_one_cut_up(size, mode, pieces):
    turn = sent(picture(*size, mode=mode))
    assert (sizes(turn), "pieces" in turn.text) == (pieces, len(pieces) > 1)


@pytest.mark.parametrize("count", [5, 21])
def test_no_more_than_twenty_are_sent(count):
    turn = sent(*[picture(10, 20_000)] * count)
    assert (len(turn.images), "Image 21 cannot be shown" in turn.text) == (20, count == 21)


def test_heavy_images_fit_one_request():
    turn = sent(*[picture(1000, 1000, noise=True)] * 4)
    assert (len(turn.images), sum(len(image.encoded) for image in turn.images) < 15e6) == (4, True)


@pytest.mark.parametrize(
    "data", [b"", b"\x89PNG\r\n\x1a\n" + bytes(32), picture(noise=True)[:90], picture(format="BMP")], ids=len
)
def test_a_broken_image_is_left_out_and_the_model_is_told(data):
    turn = sent(data, picture())
    assert (sizes(turn), "Image 1 cannot be shown" in turn.text) == ([(8, 8)], True)


def test_an_animation_is_its_first_frame():
    moving = picture(format="GIF", save_all=True, append_images=[PIL.Image.new("RGB", (8, 8), "red")])
    assert [image.media_type for image in sent(moving).images] == ["image/png"]
