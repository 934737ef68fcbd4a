import json
import os
import subprocess
import sys
from datetime import timedelta

import pytest
from youtube import HEADING
from youtube_api import words_of

HOUR = timedelta(hours=1)
POSTED = [f"{HEADING}\n\nHow to bake."]
# In place of the Python that has Whisper: a recording of three pieces, whose second fails once.
NOT_WHISPER = """
import json, pathlib, sys
file, start = pathlib.Path(sys.argv[3]), int(sys.argv[4])
with file.open("a") as log:
    print(start, file=log)
if file.read_text().split() == ["0", "120"]:
    sys.exit("Out of memory")
print(json.dumps({"text": f"from {start}", "more": start < 240}))
"""


@pytest.fixture(autouse=True)
def summary(autodev):
    autodev.answer({"text": "How to bake."})


def transcripts(autodev):
    return [json.loads(prompt)["transcript"] for prompt in autodev.prompts]


async def outcome(autodev, video):
    return (await autodev.storage("youtube").get(f"video:{video.id}"))["outcome"]


async def test_only_a_signed_notice_of_a_new_video_counts_and_only_once(autodev, google):
    video = google.upload(tracks={"asr": "need the doe", "standard": "Knead the dough."})
    feed = google.feed(video)
    assert await google.notify(feed, secret="another secret") == 401
    assert [await google.notify(feed, header=header) for header in ("", "sha1=", "nothing=00")] == [401] * 3
    assert await google.notify(feed, method="md5") == 401
    entity = feed.replace("<feed", '<!DOCTYPE feed [<!ENTITY a "b">]><feed')
    malformed = ["", "<feed", entity, feed.replace("published", "other"), feed.replace(video.id, "")]
    assert [await google.notify(body) for body in malformed] == [400] * 5
    stale, foreign = google.feed(video, age=timedelta(days=4)), google.feed(video, channel="UCother")
    deletion = '<feed xmlns:at="http://purl.org/atompub/tombstones/1.0"><at:deleted-entry ref="yt:video:x"/></feed>'
    assert [await google.notify(body) for body in (stale, foreign, deletion)] == [200] * 3
    await autodev.settle()
    assert google.calls == []

    assert [await google.notify(feed), await google.notify(feed, method="sha256")] == [200, 200]
    await autodev.settle()
    calls = len(google.calls)
    await autodev.start()
    assert await google.notify(google.feed(video, title="Better bread")) == 200
    await autodev.wait(HOUR)
    assert (video.ours, transcripts(autodev), len(google.calls)) == (POSTED, ["Knead the dough."], calls)


async def test_only_the_hub_can_confirm_and_only_what_was_asked_for(google):
    for wrong in ({"token": ""}, {"token": "é"}, {"hub.mode": "unsubscribe"}, {"hub.topic": "https://example.com/"}):
        assert (await google.handshake(**wrong))[0] == 404
    assert (await google.handshake("for ever"))[0] == 400


async def test_the_lease_never_runs_out_despite_a_restart_and_an_outage(autodev, google):
    lease = 8 * HOUR
    await google.handshake(lease.seconds)
    ends, confirmed = autodev.now + lease, len(google.asked)
    for hour in range(24):
        google.hub_is_down = hour in (3, 4, 5)
        if hour == 10:
            await autodev.start()
        await autodev.wait(HOUR, allow_failures=True)
        assert autodev.now < ends
        if len(google.asked) > confirmed:
            assert autodev.now > ends - lease / 2
            await google.handshake(lease.seconds)
            ends, confirmed = autodev.now + lease, len(google.asked)


async def test_a_new_secret_is_given_to_the_hub_until_it_confirms(autodev, google):
    await autodev.wait(HOUR / 2)
    await autodev.start(AUTODEV_YOUTUBE_SECRET="the next secret for the hub")
    assert (await google.handshake())[0] == 404
    await autodev.wait(0.75 * HOUR)
    assert [form["hub.secret"] for form in google.asked[1:]] == ["the next secret for the hub"] * 2
    assert (await google.handshake())[0] == 200
    await autodev.wait(2 * HOUR)
    assert len(google.asked) == 3


@pytest.mark.parametrize("mishap", ["answer lost", "request lost"])
async def test_the_comment_is_posted_once_after_a_broken_connection(autodev, google, mishap):
    video, google.mishaps = google.upload(tracks={"ASR": "knead"}), [mishap]
    await google.notify(google.feed(video))
    await autodev.settle(allow_failures=True)
    # Viewers push it off the first page, and imitate it.
    video.comments += [("UCviewer", POSTED[0], autodev.now)] * 150
    await autodev.start()
    await autodev.wait(HOUR)
    assert (video.ours, transcripts(autodev), await outcome(autodev, video)) == (POSTED, ["knead"], "posted")


async def test_a_premiere_the_quota_and_late_captions_are_waited_for(autodev, google):
    video = google.upload(live="upcoming")
    (google.audio / f"{video.id}.mp4").touch()
    await google.notify(google.feed(video))
    await autodev.wait(2.5 * HOUR)
    assert set(google.calls) == {"videos"}
    video.live, google.quota_is_used = "none", True
    await autodev.wait(HOUR)
    google.quota_is_used = False
    await autodev.wait(HOUR)
    video.tracks["asr"] = "knead"
    await autodev.wait(HOUR)
    assert (video.ours, transcripts(autodev)) == (POSTED, ["knead"])


async def test_no_model_is_paid_when_there_is_nothing_to_say_or_nowhere_to_say_it(autodev, google):
    closed, mute = google.upload("closed", tracks={"asr": "knead"}, comments=None), google.upload("mute")
    gone = google.videos.pop(google.upload("gone").id)
    for video in (closed, mute, gone):
        await google.notify(google.feed(video))
    await autodev.wait(54 * HOUR)
    outcomes = [await outcome(autodev, video) for video in (closed, mute, gone)]
    assert outcomes == ["comments are off", "no captions and no speech", "deleted"]
    assert (autodev.prompts, google.calls.count("captions")) == ([], 11)


async def test_without_captions_the_audio_is_heard_piece_by_piece(autodev, google, tmp_path):
    (python := tmp_path / "python").write_text(f"#!{sys.executable}{NOT_WHISPER}")
    python.chmod(0o755)
    await autodev.start(AUTODEV_YOUTUBE_WHISPER_PYTHON=str(python))
    video = google.upload(tracks={"asr": None})
    (recording := google.audio / f"{video.id}.mp4").touch()
    await google.notify(google.feed(video))
    await autodev.wait(3 * HOUR)
    assert recording.read_text().split() == ["0", "120", "120", "240"]
    assert (video.ours, transcripts(autodev)) == (POSTED, ["from 0 from 120 from 240"])


@pytest.mark.skipif("WHISPER_PYTHON" not in os.environ, reason="README.md says how to run it")
async def test_real_whisper_hears_speech(autodev, google):
    python = os.environ["WHISPER_PYTHON"]
    await autodev.start(AUTODEV_YOUTUBE_WHISPER_PYTHON=python, AUTODEV_YOUTUBE_WHISPER_MODEL="openai/whisper-tiny")
    video = google.upload()
    speech = "Today we make bread. Mix the flour with water and salt, and then wait for one hour."
    subprocess.run(
        ["espeak-ng", "-v", "en-us", "-s", "140", "-w", google.audio / f"{video.id}.wav", speech], check=True
    )
    await google.notify(google.feed(video))
    await autodev.wait(3 * HOUR)
    [heard] = transcripts(autodev)
    print("Whisper heard:", heard)
    assert all(word in heard.lower() for word in ("bread", "water", "hour"))
    assert video.ours == POSTED


def test_captions_lose_their_times_and_keep_their_numbers():
    srt = "\ufeff1\n00:00:01,000 --> 00:00:02,000\nSalt &amp; <b>flour</b>,\n500\n\n"
    srt += "2\n00:00:02,000 --> 00:00:03,000\na < b\n"
    assert words_of(srt) == "Salt & flour, 500 a < b"
