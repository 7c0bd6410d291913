import os

from plugbay_abi import folders


def test_removal_survives_depth_and_modes_and_follows_no_link(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "keep").touch()
    (tmp_path / "top").mkdir()
    fd = os.open(tmp_path / "top", os.O_RDONLY)
    for _ in range(3000):
        os.mkdir("deep", dir_fd=fd)
        os.symlink(outside, "link", dir_fd=fd)
        inner = os.open("deep", os.O_RDONLY, dir_fd=fd)
        os.fchmod(fd, 0)
        os.close(fd)
        fd = inner
    os.close(fd)
    folders.remove(tmp_path / "top")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["keep", "outside"]
