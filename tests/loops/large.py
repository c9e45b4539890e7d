"""Gives small arrays what is otherwise kept for large ones."""

from lanefold.loops import bands, layouts, tasks


def treat_all_as_large(monkeypatch):
    monkeypatch.setattr(layouts, "SMALL", 64)
    monkeypatch.setattr(bands, "_BAND_BYTES", 0)
    monkeypatch.setattr(bands, "_ROWS_PER_OVERLAP", 0)
    monkeypatch.setattr(bands, "_LEAST_ROWS", 3)
    monkeypatch.setattr(tasks, "INSTRUCTIONS_PER_THREAD", 1)
