"""Headless Chromium, which lays pages out and says what it found."""

import html
import json
import os
import re
import subprocess

from tests.processes import PATIENCE, program

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"),
)
_SURVEY = """<script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, root = page.documentElement;
  return {
    text: page.body.innerText,
    height: root.scrollHeight,
    overflow: root.scrollWidth - root.clientWidth,
    sections: [...page.querySelectorAll("section")].map(section => section.id),
    images: [...page.images].map(image => ({alt: image.alt, width: image.naturalWidth})),
    active: page.querySelectorAll("script, link, iframe, object, [href], [src]:not([src^='data:'])").length,
  };
}));
</script>"""


def survey(pages, folder, narrow):
    """What each page shows, by its name and the window's width. One browser opens them all, in frames."""
    for name, page in pages.items():
        (folder / f"{name}.html").write_text(page, "utf-8")
    views = [(name, 1000) for name in pages] + [(name, 380) for name in narrow]
    frames = "".join(f'<iframe src="{name}.html" width="{width}"></iframe>' for name, width in views)
    (folder / "index.html").write_text(f"<!DOCTYPE html><meta charset=utf-8>{_SURVEY}<body>{frames}")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [program("chromium"), *_FLAGS, *as_root, f"--user-data-dir={folder / 'profile'}"]
    run = subprocess.run([*command, (folder / "index.html").as_uri()], capture_output=True, timeout=PATIENCE)
    found = re.search(r"<body>(\[.*\])</body>", run.stdout.decode(), re.S)
    assert found, run.stderr.decode()[-2000:]
    return dict(zip(views, json.loads(html.unescape(found[1])), strict=True))
