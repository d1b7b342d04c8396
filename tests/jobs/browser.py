"""Headless Chromium, cut off from the network, on files of a test."""

import shutil
import subprocess

import pytest

needs_browser = pytest.mark.skipif(
    not shutil.which("chromium"), reason="run `packaging/bootstrap install browser` first"
)


def browse(file, *flags):
    """Opens the file, and returns what Chromium prints."""
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    profile = f"--user-data-dir={file.parent / 'profile'}"
    command = ["chromium", "--headless", "--no-sandbox", profile, *offline, *flags, file.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
