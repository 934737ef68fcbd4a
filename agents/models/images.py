"""Make a message's images fit what every model's API takes."""

import io
import math
from dataclasses import replace
from typing import TYPE_CHECKING

from autodev.agents.models import Image, UserTurn

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

FORMATS = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
MAX_SIDE = 2_576  # No model sees more. Over 8,000 is refused.
MAX_COUNT = 20  # Bedrock's limit. Above it, Anthropic's on a side falls to 2,000.
MAX_BYTES = 3_750_000  # 5 MB of base64.
MAX_TOTAL_BYTES = 10_000_000  # Bedrock takes 20 MB a request, text included.
MAX_PIXELS = 89_000_000  # Decoding takes four bytes for each.
MAX_PIECES = 8


def media_type(data: bytes) -> str | None:
    """None unless it is a whole image in one of the formats. A JPEG with a second picture inside opens as MPO."""
    return FORMATS.get(picture.format or "", FORMATS["JPEG"]) if (picture := _decoded(data)) else None


def fitted(turn: UserTurn) -> UserTurn:
    """The message with images that fit, and a note of what was cut up or left out. Takes seconds for a large one."""
    if not turn.images:
        return turn
    count = min(len(turn.images), MAX_COUNT)
    images: list[Image] = []
    notes = []
    for number, image in enumerate(turn.images, 1):
        pieces = _fit(image, min(MAX_COUNT // count, MAX_PIECES), MAX_TOTAL_BYTES // count) if number <= count else []
        images += pieces
        if not pieces:
            notes.append(f"Image {number} cannot be shown to you. Say so in your result.")
        elif len(pieces) > 1:
            notes.append(f"Image {number} is long, so it is shown in {len(pieces)} pieces, in order.")
    return replace(turn, text="\n\n".join([turn.text, *notes]), images=tuple(images))


def _decoded(data: bytes) -> "Picture | None":
    import PIL.Image

    try:
        picture = PIL.Image.open(io.BytesIO(data), formats=list(FORMATS))
        if picture.width * picture.height > MAX_PIXELS:
            return None
        picture.load()
    except Exception:  # Each decoder has errors of its own.
        return None
    return picture


def _fit(image: Image, most_pieces: int, most_bytes: int) -> list[Image]:
    from PIL import ImageOps

    if (picture := _decoded(image.data)) is None:
        return []
    small = max(picture.size) <= MAX_SIDE and len(image.data) <= min(most_bytes, MAX_BYTES)
    if small and picture.format in FORMATS and not getattr(picture, "is_animated", False):
        return [Image(FORMATS[picture.format], image.data)]
    ImageOps.exif_transpose(picture, in_place=True)
    boxes = _boxes(*picture.size, most_pieces)
    return [_encoded(picture.crop(box), min(most_bytes // len(boxes), MAX_BYTES)) for box in boxes]


def _boxes(width: int, height: int, most: int) -> list[tuple[int, int, int, int]]:
    """The pieces to cut an image into: a whole page could not be read if it were scaled down in one."""
    long, short = max(width, height), min(width, height)
    count = min(math.ceil(long / max(2 * short, MAX_SIDE)), most)
    spans = [(long * index // count, long * (index + 1) // count) for index in range(count)]
    return [(0, start, width, end) if height > width else (start, 0, end, height) for start, end in spans]


def _encoded(picture: "Picture", most_bytes: int) -> Image:
    import PIL.Image

    picture, side = picture.convert("RGBA"), MAX_SIDE
    while True:
        picture.thumbnail((side, side))
        flat = PIL.Image.new("RGB", picture.size, "white")
        flat.paste(picture, mask=picture)
        for name in ("PNG", "JPEG"):
            flat.save(file := io.BytesIO(), name, quality=85)
            if file.tell() <= most_bytes:
                return Image(FORMATS[name], file.getvalue())
        side = max(picture.size) * 3 // 4
