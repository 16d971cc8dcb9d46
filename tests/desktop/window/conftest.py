import json
import os
import select
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.desktop import sid

WIDTH, HEIGHT = 1920, 1200


class Window:
    """A Blender on the screen. Calling it evaluates an expression among the names of `puppet.py`."""

    def __init__(self, blend, variables):
        self.folder, self._variables = blend.parent, variables
        reading, writing = os.pipe()
        self._answers, self.log = os.fdopen(reading), self.folder / "blender.log"
        words = "blender", "--window-geometry", "0", "0", str(WIDTH), str(HEIGHT), "-noaudio", blend
        command = sid.command(*words, "--python", Path(__file__).with_name("puppet.py"), ANSWERS=writing, **variables)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, pass_fds=[writing], bufsize=1, text=True
            )
        os.close(writing)

    def __call__(self, expression):
        print(expression, file=self.process.stdin)
        assert select.select([self._answers], [], [], sid.PATIENCE)[0], "Blender hangs"
        answer = json.loads(self._answers.readline() or '{"error": "Blender has gone. "}')
        assert "error" not in answer, answer["error"] + self.log.read_text()
        return answer["value"]

    def until(self, expression):
        return sid.until(lambda: self(expression))

    def key(self, name):
        """With no window manager, nobody else gives Blender the focus. It also wants the mouse over an editor."""
        self("events.clear()")
        focus = "search --onlyvisible --class Blender windowfocus --sync"
        point = "mousemove 400 400 sleep 1 mousemove 420 420 sleep 1"
        *held, key = name.replace("F12", "96").split("+")  # By its code: for the name, xdotool holds Alt as well.
        press = f"key {key}"
        for modifier in held:  # Blender may miss one that is up again by the time it looks.
            press = f"keydown {modifier} sleep 1 {press} sleep 1 keyup {modifier}"
        # After a search, xdotool aims at that window, and a key stays down if the render's window takes the focus.
        for words in (f"{focus} {point}", press):
            subprocess.run(sid.command("xdotool", *words.split(), **self._variables), check=True)

    def finish(self, event="render_complete"):
        """Wait for the end of a render, which must be of this kind."""
        self.until("('render_complete' in events or 'render_cancel' in events) and not is_busy()")
        assert self("events[-1]") == event, self.log.read_text()

    def save_render(self):
        path = self.folder / "result.exr"
        self(f"bpy.data.images['Render Result'].save_render({str(path)!r})")
        return path


@pytest.fixture(scope="session")
def variables(tmp_path_factory):
    """Those of an artist who has a screen, and has installed the zip."""
    home = tmp_path_factory.mktemp("home") / "Timothée"
    home.mkdir()
    python = home / "python"  # The worker is this Python, whose kernels may be compiled already.
    python.write_text(f'#!/bin/sh\nexec /usr/sbin/chroot /host {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    variables = {"HOME": home, "TMPDIR": home, "DISPLAY": ":0", "BCD_PYTHON": python, "BCD_PYTHONPATH": sid.CHECKOUT}
    variables |= {name: os.environ[name] for name in ("NUMBA_CACHE_DIR",) if name in os.environ}

    (built,) = (sid.CHECKOUT / "dist").glob("bcd_denoiser-*.zip")
    install = "blender", "--command", "extension", "install-file", "--repo", "user_default", "--enable", built
    subprocess.run(sid.command(*install, **variables), check=True)
    screen = sid.command("Xvfb", ":0", "-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-noreset", "-displayfd", "1")
    with subprocess.Popen(screen, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline(), "Xvfb did not start"
        yield variables
        server.terminate()


@pytest.fixture(scope="session")
def reference(variables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shot")
    code = f"import runpy; runpy.run_path('tests/desktop/shot.py')['save']({str(folder)!r})"
    subprocess.run(
        sid.command("blender", "-b", "--python-exit-code", "1", "--python-expr", code, **variables), check=True
    )
    return folder / "reference.exr"


@pytest.fixture
def blend(reference, tmp_path):
    return Path(shutil.copy(reference.with_name("shot.blend"), tmp_path))


@pytest.fixture
def blender(blend, variables):
    """Afterwards no worker may be left, and nothing may have raised an exception, as a panel's drawing might."""
    window = Window(blend, variables)
    with window.process:
        try:
            window("None")
            yield window
            assert not sid.workers()
        finally:
            window.process.kill()
    assert "Traceback" not in window.log.read_text()
