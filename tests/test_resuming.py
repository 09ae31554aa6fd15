from pathlib import Path

import pytest

from benchmarks import figures


def test_an_interrupted_benchmark_resumes_until_it_completes_or_its_source_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(figures, "SHARE", tmp_path)
    (tmp_path / "src").mkdir()
    source, early, late = tmp_path / "src/code.py", tmp_path / "early", tmp_path / "late"

    def run():
        with figures.resumable("reading", 0):
            return figures.in_parallel(Path.read_text, [early, late], "files")

    for text in ("before an edit", "kept"):
        source.write_text(text)
        early.write_text(text)
        with pytest.raises(FileNotFoundError):
            run()
    early.write_text("fresh")
    late.write_text("last")
    assert run() == ["kept", "last"]
    assert run() == ["fresh", "last"]
