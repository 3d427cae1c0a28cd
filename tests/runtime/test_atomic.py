import pytest

from refeval import RefevalError
from refeval.runtime.files import replacing
from tests.helpers import save


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write_until_full():
        with replacing(path) as file:
            file.write(b"new")
            raise OSError(28, "No space left on device")

    path = save("kept.txt", "old")
    with pytest.raises(RefevalError, match="No space left"):
        write_until_full()
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("kept.txt", "old")]
