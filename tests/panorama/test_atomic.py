"""A write leaves the old file or the new one."""

import errno

import pytest

from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path


def test_the_file_appears_at_the_end_with_ordinary_permissions(tmp_path):
    path = tmp_path / "new/folder/a.txt"
    with atomic_path(path) as temporary:
        temporary.write_text("new")
        assert (temporary.parent, temporary.suffix, path.exists()) == (path.parent, ".txt", False)
    assert list(path.parent.iterdir()) == [path]
    (tmp_path / "plain").write_text("new")
    assert (path.read_text(), path.stat().st_mode) == ("new", (tmp_path / "plain").stat().st_mode)


@pytest.mark.parametrize(
    ("raised", "seen", "message"),
    [
        (OSError(errno.ENOSPC, "No space"), InputError, "a.txt.*No space"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_a_failure_keeps_the_old_file(tmp_path, raised, seen, message):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(seen, match=message), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise raised
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(("name", "cause"), [("file/a.txt", "not a folder"), ("folder", "directory")])
def test_something_in_the_way_is_named(tmp_path, name, cause):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match=cause), atomic_path(tmp_path / name):
        pass
