"""A podman image made from this machine's files."""

import contextlib
import re
import subprocess
import tarfile
import uuid

from support.programs import need


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def containers(image):
    return output_of("podman", "ps", "--all", "--quiet", f"--filter=ancestor={image}").split()


@contextlib.contextmanager
def imported_image(folder, programs=(), libraries_of=()):
    need("podman"), need("runc")
    busybox, perl = need("busybox", "busybox-static"), need("perl")
    libraries = {
        path for each in (perl, *programs, *libraries_of) for path in re.findall(r"/\S+", output_of("ldd", each))
    }
    modules = [path for path in output_of(perl, "-le", "print for @INC").split() if path.endswith("perl-base")]
    archive, name = folder / "root.tar", f"localhost/autodev-test-{uuid.uuid4().hex}"
    with tarfile.open(archive, "w", dereference=True) as tar:
        for path in (perl, *programs, *libraries, *modules):
            tar.add(path)
        tar.add(busybox, "bin/busybox")
        for applet in set(output_of(busybox, "--list").split()) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
    output_of("podman", "import", archive, name)
    try:
        yield name
    finally:
        output_of("podman", "rmi", "--force", name)
