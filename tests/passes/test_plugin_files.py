import sys
from pathlib import Path

import pirlite as pl


def test_a_plug_in_finds_its_own_file_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "here.py").write_text("WHERE = __file__")
    monkeypatch.chdir(tmp_path)
    pl.load_plugin("mine/here.py")
    monkeypatch.chdir(tmp_path / "mine")
    where = Path(sys.modules.pop("pirlite_plugin_here").WHERE)
    assert where.is_absolute()
    assert where.samefile("here.py")
