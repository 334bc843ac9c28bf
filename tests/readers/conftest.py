import pytest


@pytest.fixture
def save(tmp_path):
    """Writes bytes, text or lines to a file."""

    def write(content, name="bars.csv", encoding="utf-8"):
        content = "\n".join(content) + "\n" if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return tmp_path / name

    return write
