"""`python youtube_whisper.py MODEL FILE START SECONDS` prints what is said in that piece of the file, as JSON.

It is a program of its own, so that PyTorch stays out of the service's memory and can have another environment.
"""

import importlib
import json
import subprocess
import sys

RATE = 16_000
# What Whisper hears at once. A word on the edge may be lost, which a summary can bear.
WINDOW = 30 * RATE


def main(model: str, file: str, start: str, seconds: str) -> None:
    numpy, transformers = importlib.import_module("numpy"), importlib.import_module("transformers")
    decode = ["ffmpeg", "-nostdin", "-v", "error", "-ss", start, "-i", file, "-t", seconds, "-vn", "-ac", "1"]
    raw = subprocess.run([*decode, "-ar", str(RATE), "-f", "f32le", "-"], stdout=subprocess.PIPE, check=True).stdout
    sound = numpy.frombuffer(raw, "<f4").copy()
    windows = [sound[at : at + WINDOW] for at in range(0, len(sound), WINDOW)]
    # Given silence, Whisper makes words up, and takes long over it.
    spoken = [window for window in windows if len(window) > RATE / 2 and abs(window).max() > 0.001]
    whisper = transformers.pipeline("automatic-speech-recognition", model=model)
    text = " ".join(whisper(window, generate_kwargs={"num_beams": 1})["text"].strip() for window in spoken)
    print(json.dumps({"text": text, "more": len(sound) > (int(seconds) - 1) * RATE}))


if __name__ == "__main__":
    main(*sys.argv[1:])
