import pytest

from autodev.agents.languages.python.grafting import with_new_names

CLASS = "class A:\n    def old(self): return {}\n"


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        ("def f(): return 1", "def g(): return 3\ndef f(): return 2", "(f(), g()) == (1, 3)"),
        ("from os import sep", "from os import sep, name\nimport os.path\nX = os.path.sep", "name and X == sep"),
        ("A = 1\nB = 2", "B = 2\nC = B + 1\nD = C + 1\nA = 0", "(A, D) == (1, 4)"),
        ("def f(): pass", "def f(n): pass\nX = f(1)\nY = 2", "Y == 2 and 'X' not in globals()"),
        ("'Text.'\nfrom __future__ import annotations", "X = 1", "X and __doc__ == 'Text.'"),
        ("", "try: import nothing\nexcept ImportError: nothing = 1", "nothing == 1"),
        ("__all__ = ('a',)\na = 1", "__all__ = ('a', 'b')\na = b = 1\nb = c = 2", "__all__ == ['a', 'b']"),
        (
            CLASS.format(1),
            f"N = 3\n{CLASS.format(2)}    def new(self, n=N): return n\n    K = 4",
            "(A().old(), A().new(), A.K) == (1, 3, 4)",
        ),
    ],
)
def test_the_old_code_gets_the_new_names(old, new, holds):
    names = {}
    exec(with_new_names(old.encode(), new.encode()), names)
    assert eval(holds, names)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x = (", "y = 1"),
        ("x = 1", "y = ("),
        ("x = 1  # Kept.", "x = 2"),
        ("def f(): return os.sep", "import os\ndef f(): return os.sep"),
        (CLASS.format("self.lost()"), CLASS.format("self.lost()") + "    def lost(self): pass"),
        (CLASS.format(1), CLASS.format(1) + "    def __eq__(self, other): return True\n    strict = True"),
        (CLASS.format(1), CLASS.format(1) + "    def save(self): return super().save() + 1"),
    ],
)
def test_what_does_not_parse_or_would_mend_the_old_code_is_left_out(old, new):
    assert with_new_names(old.encode(), new.encode()) == old.encode()


def test_a_script_in_another_encoding_stays_a_script():
    old = "#!/usr/bin/env python\n# coding: latin-1\nx = 'é'\n".encode("latin-1")
    assert with_new_names(old, old + b"y = 1\n").startswith("#!/usr/bin/env python\nx = 'é'\n".encode())
