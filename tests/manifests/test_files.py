import argparse

import pytest
import yaml

from dashboard.cli import UsageError, manifest_files
from tests.fit.builders import deployment


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app" / "inner").mkdir(parents=True)
    (tmp_path / "empty").mkdir()
    for name in ("app/b.yml", "app/a.yaml", "app/notes.txt", "app/inner/c.yaml", "other"):
        (tmp_path / name).write_text(yaml.safe_dump(deployment((tmp_path / name).stem, namespace="")))
    parser = argparse.ArgumentParser()
    manifest_files.add_arguments(parser)
    return lambda *arguments: (
        manifest_files.read(parser.parse_args(arguments), on_top=False)("default").request.pod_sets
    )


@pytest.mark.parametrize(
    ("arguments", "names"),
    [(["app"], "a b"), (["-R", "app"], "a b c"), (["other", "app/b.yml"], "other b"), (["-f", "other"], "other")],
)
def test_files_and_folders(read, arguments, names):
    assert [each.name for each in read(*arguments)] == names.split()


def test_the_namespace(read):
    assert read("other", "-n", "team")[0].namespace == "team"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Give a manifest"),
        ([""], "is empty"),
        (["empty"], "add -R"),
        (["absent"], "absent: No such file"),
        (["https://example.invalid/a.yaml"], "does not download"),
    ],
)
def test_what_cannot_be_read(read, arguments, words):
    with pytest.raises(UsageError, match=words):
        read(*arguments)


def test_the_limit_is_on_all_files_together(read, tmp_path):
    padding = 64 * 2**20 - (tmp_path / "other").stat().st_size
    (tmp_path / "padding").write_bytes(b"#" * padding)

    assert read("other", "padding")
    with pytest.raises(UsageError, match="larger than the limit of 64 MiB"):
        read("other", "padding", "app")
