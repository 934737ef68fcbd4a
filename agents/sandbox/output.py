"""Keep both ends of an output of any length."""


class Output:
    def __init__(self, limit: int) -> None:
        self._head_limit = limit // 3  # Test runners and compilers put their verdict last.
        self._tail_limit = limit - self._head_limit
        self._head = bytearray()
        self._tail = bytearray()
        self._cut = 0

    def add(self, chunk: bytes) -> None:
        room = self._head_limit - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - self._tail_limit)
        del self._tail[:excess]
        self._cut += excess

    def text(self) -> str:
        note = f"\n[... {self._cut:,} bytes of output cut ...]\n" if self._cut else ""
        return (self._head + note.encode() + self._tail).decode(errors="replace")
