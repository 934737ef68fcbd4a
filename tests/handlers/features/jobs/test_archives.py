"""Which archives are read, as what, and which are refused."""

import struct
import tempfile
import zipfile
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.handlers.features.jobs.archive import BadArchive, unpack
from autodev.handlers.features.jobs.data import UploadSettings
from support.api import Link, Script, zipped

LIMITS = UploadSettings.load({"AUTODEV_UPLOAD_MAX_FILES": "10", "AUTODEV_UPLOAD_MAX_UNPACKED_MB": "1"})


def read(archive):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "sent.zip")).write_bytes(archive)
        found = unpack(file, Path(folder), LIMITS)
        return found.directory, {each.path: (each.mode, each.content.read_bytes()) for each in found.members}


def with_directory_field(archive, offset, value):
    at = archive.index(b"PK\x01\x02") + offset
    return archive[:at] + value + archive[at + len(value) :]


def test_from_windows():
    archive = zipped({"src\\": "", "src\\café.txt".encode("cp437"): "a\r\n", "b.txt": ""}, windows=True)
    assert read(archive) == ("", {"src/café.txt": ("100644", b"a\r\n"), "b.txt": ("100644", b"")})


def test_a_name_in_another_code_page_comes_from_its_unicode_field():
    raw = "файл".encode("cp866")
    field = b"\x01" + struct.pack("<I", zlib.crc32(raw)) + "файл".encode()
    assert list(read(zipped({raw: ""}, extra=struct.pack("<HH", 0x7075, len(field)) + field))[1]) == ["файл"]


def test_from_macos():
    litter = {"__MACOSX/app/._a": "", "app/.DS_Store": "", ".DS_Store": "", "app/Icon\r": ""}
    assert read(zipped({"app/cafe\u0301".encode(): "a", **litter})) == ("app", {"cafe\u0301": ("100644", b"a")})


def test_from_githubs_button():
    archive = zipped({"r-main/": "", "r-main/run": Script("x"), "r-main/bin/run": Link("../run")})
    assert read(archive) == ("r-main", {"run": ("100755", b"x"), "bin/run": ("120000", b"../run")})


@pytest.mark.parametrize("other", [".git/config", ".github/x"])
def test_a_folder_is_the_root_only_if_it_holds_everything(other):
    assert read(zipped({"src/a": "", other: ""}))[0] == read(zipped({other: "", ".github/y": ""}))[0] == ""


@pytest.mark.parametrize(
    "name",
    [".git/config", ".GIT/hooks/x", "a/b/.Git/HEAD", "a/.git", ".git./x", "GIT~1/x", ".g\u200cit/x", "a\\.git\\x"],
)
def test_git_is_left_out(name):
    assert list(read(zipped({name: "x", ".gitignore": "*"}))[1]) == [".gitignore"]


REFUSED = {
    "parent": (zipped({"../x": ""}), "'../x' escapes"),
    "parent inside": (zipped({"a/../../x": ""}), "escapes"),
    "parent by backslash": (zipped({"..\\x": ""}), "escapes"),
    "absolute": (zipped({"/x": ""}), "escapes"),
    "drive": (zipped({"C:\\x": ""}), "escapes"),
    "absolute link": (zipped({"l": Link("/x")}), "link 'l' to '/x' escapes"),
    "link above the top folder": (zipped({"top/l": Link("../x")}), "escapes"),
    "link through a link": (zipped({"a/up": Link(".."), "l": Link("a/up/..")}), "link 'l'"),
    "link into git": (zipped({"l": Link(".git/config")}), "escapes"),
    "loop": (zipped({"a": Link("b"), "b": Link("a")}), "loops"),
    "under a link": (zipped({"l": Link("d"), "l/x": ""}), "under 'l', which is a link"),
    "under a file": (zipped({"f": "", "f/x": ""}), "which is a file"),
    "twice": (zipped([("a/b", "1"), ("./a\\b", "2")]), "'a/b' twice"),
    "control": (zipped({"a\nb": ""}), "control character"),
    "long": (zipped({"x" * 256: ""}), "too long"),
    "deep": (zipped({"x/" * 60 + "y": ""}), "too long"),
    "encrypted": (with_directory_field(zipped({"a": "x"}), 8, b"\x01"), "encrypted"),
    "lzma": (zipped({"a": "x"}, method=zipfile.ZIP_LZMA), "compression method 14"),
    "bomb": (zipped({"a": bytes(2**20 + 1)}), "over 1 MB"),
    "bomb that lies": (with_directory_field(zipped({"a": bytes(2**21)}), 24, struct.pack("<I", 5)), "damaged"),
    "many": (zipped({str(n): "" for n in range(11)}), "too many files: the limit is 10"),
    "huge directory": (zipped({f"{n}/": "" for n in range(20)}, extra=b"\xff\xff\x60\xea" + bytes(60000)), "too many"),
    "empty": (zipped({"a/": "", ".git/x": ""}), "no files"),
    "not a zip": (b"\x1f\x8b tar", "not a ZIP"),
    "cut short": (zipped({"a": "x"})[:-30], "not a ZIP"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused_with_the_cause(case):
    archive, cause = REFUSED[case]
    with pytest.raises(BadArchive) as refusal:
        read(archive)
    assert cause in str(refusal.value)


SOUND = zipped({"top/a.txt": "hello " * 20, "top/é/l": Link("../a.txt")})


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.integers(0, len(SOUND) - 1), st.integers(0, 255), min_size=1, max_size=3))
def test_a_damaged_archive_is_refused_or_gives_true_contents(damage):
    try:
        _, files = read(bytes(damage.get(at, byte) for at, byte in enumerate(SOUND)))
    except BadArchive:
        return
    assert {content for _, content in files.values()} <= {b"hello " * 20, b"../a.txt"}
