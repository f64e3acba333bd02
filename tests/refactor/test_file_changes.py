import random
import subprocess
from pathlib import Path

import pytest

from sqlmill.errors import ProjectError
from sqlmill.file_changes import Edit, FileChange, FileChanges
from sqlmill.files import FileSource, read_text


def contents(root):
    return {str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.fixture
def changes(tmp_path):
    (tmp_path / "a.sql").write_text("select a")
    (tmp_path / "z.yml").write_text("one\ntwo\n")
    return FileChanges.of(
        tmp_path,
        [
            FileChange("a.sql", "select a", (Edit(7, 8, "b"),), moved_to="moved/b.sql"),
            FileChange.to_text("new/deep/c.sql", None, "select 1\n"),
            FileChange.to_text("z.yml", "one\ntwo\n", "one\nand\ntwo\n"),
            FileChange.to_text("same.yml", "same", "same"),
        ],
    )


AFTER = {"z.yml": "one\nand\ntwo\n", "moved/b.sql": "select b", "new/deep/c.sql": "select 1\n"}


def texts(root, files):
    return {name: files.read_text(root / name, name) for name in files.below(str(root))}


def test_changes_can_be_read_before_they_are_written(changes, tmp_path):
    before = contents(tmp_path)
    assert texts(tmp_path, changes.over(FileSource())) == AFTER
    assert not changes.over(FileSource()).is_file(tmp_path / "a.sql")
    assert contents(tmp_path) == before
    changes.write()
    assert texts(tmp_path, FileSource()) == AFTER


def test_git_can_apply_the_diff(changes, tmp_path):
    subprocess.run(["git", "apply"], input=changes.diff(), text=True, cwd=tmp_path, check=True)
    assert texts(tmp_path, FileSource()) == AFTER


def test_git_can_apply_a_move_without_edits(changes, tmp_path):
    moved = FileChanges.of(tmp_path, [FileChange("a.sql", "select a", moved_to="b.sql"), changes.files[-1]])
    subprocess.run(["git", "apply"], input=moved.diff(), text=True, cwd=tmp_path, check=True)
    assert texts(tmp_path, FileSource()) == {"b.sql": "select a", "z.yml": AFTER["z.yml"]}


def test_a_failure_at_the_last_file_puts_all_back(changes, tmp_path, monkeypatch):
    before, replace = contents(tmp_path), Path.replace

    def fail(path, target):
        if target.name == "z.yml":
            raise OSError(28, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", fail)
    with pytest.raises(ProjectError, match=r"z\.yml: .*No space"):
        changes.write()
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (FileChange.to_text("z.yml", "older\n", "new\n"), "has just changed"),
        (FileChange.to_text("z.yml", None, "new\n"), "exists already"),
        (FileChange("z.yml", "one\ntwo\n", moved_to="a.sql"), "exists already"),
        (FileChange.to_text("zz/../../out.sql", None, "new\n"), "outside the project"),
    ],
)
def test_nothing_is_overwritten_unseen(changes, tmp_path, change, reason):
    before = contents(tmp_path)
    with pytest.raises(ProjectError, match=reason):
        FileChanges.of(tmp_path, [*changes.files[:2], change]).write()
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le")])
def test_line_ends_and_encoding_stay(tmp_path, mark, encoding):
    chance, path = random.Random(1), tmp_path / "a.sql"
    lines = [("é" + chance.choice(["old", "x"]), chance.choice(["\n", "\r\n", "\r"])) for _ in range(40)]
    path.write_bytes((mark + "".join(line + end for line, end in lines)).encode(encoding))
    text = read_text(path, "a.sql")
    edits = tuple(Edit(at, at + 3, "new\nline") for at in range(len(text)) if text.startswith("old", at))
    FileChanges.of(tmp_path, [FileChange("a.sql", text, edits)]).write()
    expected = "".join(line.replace("old", f"new{end}line") + end for line, end in lines)
    assert path.read_bytes() == (mark + expected).encode(encoding)
