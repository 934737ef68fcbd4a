"""Real images, since the models' APIs look inside."""

import io
import random

from PIL import Image


def picture(width=8, height=8, format="PNG", mode="RGB", noise=False, **options):
    size = (width, height)
    image = (
        Image.frombytes(mode, size, random.Random(1).randbytes(width * height * 3)) if noise else Image.new(mode, size)
    )
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()
