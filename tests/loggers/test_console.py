"""What is shown while a run goes on. tmux is the real terminal."""

import os
import re
import subprocess

import pytest

from ranks import ENDLESS
from support import TRAINCTL, fit, wait_until
from viewers import VIEWERS, needs_viewers


class Terminal:
    def tmux(self, *arguments):
        command = [VIEWERS / "tmux", "-u", "-f", "/dev/null", "-S", "socket", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, check=True, env=os.environ | {"SHELL": "/bin/sh"}
        ).stdout

    def fit(self, width, *arguments):
        # It starts low on the screen. When tmux wraps lines, it moves the top ones out of any program's reach.
        script = 'trap : INT; yes "" | head -30; "$@"; exec sleep 600'
        self.tmux(
            "new-session",
            "-d",
            "-x",
            width,
            "-y",
            40,
            "sh",
            "-c",
            script,
            "sh",
            TRAINCTL,
            "fit",
            "small.yaml",
            *arguments,
        )

    def lines(self):
        """With the history, and with wrapped lines joined."""
        return [line.rstrip() for line in self.tmux("capture-pane", "-p", "-J", "-S", "-").splitlines() if line.strip()]

    def bars(self):
        return [line for line in self.lines() if re.match(r"(epoch \S+ (\[|\d+%)|evaluating)", line)]

    def interrupt(self):
        self.tmux("send-keys", "C-c")
        wait_until(lambda: '"status": "interrupted"' in self.lines()[-1])


@pytest.fixture
def terminal():
    yield Terminal()
    Terminal().tmux("kill-server")


LONG_EPOCH = "train_dataset={synthetic: {shape: [4], num_samples: 100000000}}", "train_batch_size=1", "val_dataset=None"


@needs_viewers
def test_the_bar_stays_one_line_through_resizing(terminal):
    terminal.fit(120, *LONG_EPOCH, "train_dataset.shuffle=false")
    wait_until(terminal.bars)
    assert re.fullmatch(
        r"epoch 1/3 \[\.{24}\] 0%  loss \S+  lr \S+  [\d,.]+ samples/s  [\d:]+ left", terminal.bars()[0]
    )
    for width, shape in ((30, r"epoch 1/3 0%  .{1,15}"), (100, r".*left"), (14, r"epoch 1/3 0%"), (120, r".*left")):
        terminal.tmux("resize-window", "-x", width)
        wait_until(lambda shape=shape: re.fullmatch(shape, terminal.lines()[-1]))
        assert len(terminal.lines()) == 2, terminal.lines()
    terminal.interrupt()
    assert not terminal.bars()


@needs_viewers
def test_messages_scroll_above_the_bar_and_stay_whole(terminal):
    command = "callbacks={command: {args: [echo, from a program], events: [epoch_end]}}"
    terminal.fit(40, *ENDLESS, command, "hidden=[512, 512]", "log_to_console=true")
    wait_until(lambda: terminal.lines().count("from a program") > 10 and terminal.bars())
    terminal.interrupt()
    lines = "\n".join(terminal.lines()[1:]).split("stopped by")[0].replace("^C", "").splitlines()
    whole = r"from a program|\[EPOCH\].*, }|(epoch \S+  batch \d+|a constant guess)(  \S+ [\d.e-]+)+"
    assert [line for line in lines if not re.fullmatch(whole, line)] == []


def test_the_first_line_says_what_runs_where():
    assert fit().err.splitlines()[0] == (
        "mlp (1,210 parameters) on digits (1,442 samples) for 3ep, 1 CPU thread, fp32, seed 1; writing to a"
    )


def test_the_progress_bar_logger_takes_the_place_of_the_top_level_keys():
    ran = fit(
        "console_log_level=fit", "loggers={progress_bar: {progress_bar: no, console_log_level: batch, stream: STDOUT}}"
    )
    assert ran.out.count("[BATCH]") == 30
    assert len(ran.err.splitlines()) == 1
    assert ran.result["status"] == "finished"
