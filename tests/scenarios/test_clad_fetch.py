"""`clbench data fetch clad`, against a server on the loopback address."""

import hashlib
import io
import os
import re
import sys

import pytest

from clbench_scenarios.clad import files
from support import soda

RUN = (
    "run",
    "--scenario",
    "clad",
    "--strategy",
    "acil",
    "--set",
    "backbone=none",
    "--set",
    "buffer=32",
    "--json",
)


@pytest.fixture
def server(loopback, tmp_path, monkeypatch):
    source = tmp_path / "source"
    labeled = soda.write_soda(source)
    soda.move_stamps(labeled, tmp_path / "stamps")
    (labeled / "padding").write_bytes(bytes(2**21))
    soda.pack(source, tmp_path / "frames")
    for name in ("frames", "stamps"):
        loopback.files[name] = (tmp_path / name).read_bytes()
        monkeypatch.setattr(files, f"{name.upper()}_URL", f"{loopback.url}/{name}")
    monkeypatch.setattr(
        files, "FRAMES_CHECKSUM", f"sha256:{hashlib.sha256(loopback.files['frames']).hexdigest()}"
    )
    return loopback


def answer(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.StringIO(text))


def downloaded(tmp_path):
    return sorted(file.name for file in (tmp_path / "data" / "clad").glob("[!.]*"))


def test_fetch_shows_the_licence_asks_and_downloads_once(server, cli, monkeypatch, tmp_path):
    answer(monkeypatch, "y\n")
    fetched = cli("data", "fetch", "clad")
    assert fetched.err.index("CC BY-NC-SA 4.0") < fetched.err.index("[y/N]")
    assert "15 samples in 6 tasks" in fetched.out
    assert downloaded(tmp_path) == ["annotations.zip", "labeled_trainval.tar"]
    assert "nothing to download" in cli("data", "fetch", "clad").err
    assert cli(*RUN).runs
    assert len(server.requests) == 2


@pytest.mark.parametrize("reply", ["n\n", "\n", ""])
def test_nothing_is_requested_without_consent(reply, server, refused, monkeypatch):
    answer(monkeypatch, reply)
    assert "--yes" in refused("data", "fetch", "clad")
    assert not server.requests


def test_run_offers_the_download_at_a_terminal_only(server, cli, refused, monkeypatch):
    answer(monkeypatch, "y\n")
    assert "clbench data fetch clad" in refused(*RUN)
    assert not server.requests
    for terminal in (sys.stdin, sys.stderr):
        monkeypatch.setattr(terminal, "isatty", lambda: True)
    assert cli(*RUN).runs


def test_a_users_own_frames_get_only_the_stamps_and_are_left_alone(server, cli, tmp_path):
    before = sorted((tmp_path / "source").rglob("*"))
    cli("data", "fetch", "clad", "--data", tmp_path / "source", "--yes")
    assert downloaded(tmp_path) == ["annotations.zip"]
    assert sorted((tmp_path / "source").rglob("*")) == before
    assert cli(*RUN, "--data", tmp_path / "source").runs


def test_a_new_folder_receives_everything(server, cli, tmp_path):
    cli("data", "fetch", "clad", "--data", tmp_path / "big disk", "--yes")
    assert not downloaded(tmp_path)
    assert cli(*RUN, "--data", tmp_path / "big disk").runs


def test_an_interrupted_download_continues(server, cli, refused, tmp_path):
    server.cut = 2**20 + 5
    assert "Run the command again" in refused("data", "fetch", "clad", "--yes")
    assert downloaded(tmp_path) == ["annotations.zip"]
    server.cut = None
    cli("data", "fetch", "clad", "--yes")
    assert any(wanted for name, wanted in server.requests if name == "frames")


@pytest.mark.parametrize(
    ("name", "content", "message", "kept"),
    [
        (
            "frames",
            b"<html>Quota exceeded",
            "has the checksum.*kept as",
            ["annotations.zip", "labeled_trainval.tar.unverified"],
        ),
        ("frames", None, "404", ["annotations.zip"]),
        (
            "stamps",
            b"<html>Sign in",
            "not a zip archive",
            ["annotations.zip.unverified", "labeled_trainval.tar"],
        ),
    ],
)
def test_a_wrong_download_is_set_aside_and_stops_no_other(
    name, content, message, kept, server, refused, tmp_path
):
    del server.files[name]
    server.files |= {name: content} if content else {}
    error = refused("data", "fetch", "clad", "--yes")
    assert re.search(message, error)
    assert "in a browser" in error
    assert downloaded(tmp_path) == kept


def test_a_host_that_ignores_ranges_is_asked_from_the_start(server, cli, refused, tmp_path):
    server.cut = 2**20 + 5
    refused("data", "fetch", "clad", "--yes")
    server.cut, server.ignores_ranges = None, True
    cli("data", "fetch", "clad", "--yes")
    assert (tmp_path / "data/clad/labeled_trainval.tar").read_bytes() == server.files["frames"]


def test_a_partial_file_that_is_complete_is_used(server, cli, refused, tmp_path):
    server.cut = 2**20 + 5
    refused("data", "fetch", "clad", "--yes")
    (part,) = (tmp_path / "data").rglob("*.part")
    part.write_bytes(server.files["frames"])
    cli("data", "fetch", "clad", "--yes")
    assert (tmp_path / "data/clad/labeled_trainval.tar").read_bytes() == server.files["frames"]


def test_a_busy_host_is_tried_again_by_clbenchs_own_name_and_others_may_read_the_file(server, cli, tmp_path):
    server.busy, before = 2, os.umask(0o022)
    try:
        cli("data", "fetch", "clad", "--yes")
    finally:
        os.umask(before)
    assert server.agent.startswith("clbench/")
    assert (tmp_path / "data/clad/annotations.zip").stat().st_mode & 0o044 == 0o044


def test_the_size_of_the_remote_sensing_data_is_given_before_asking(cli, monkeypatch):
    answer(monkeypatch, "n\n")
    assert "about 16 GB" in cli("data", "fetch", "rs", code=2).err.partition("[y/N]")[0]
