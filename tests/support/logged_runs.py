"""Runs for the tests of loggers."""

from pathlib import Path

from support import fit

ACCURACY = "metrics/eval/Accuracy"


def fall_back_to_step_12(*arguments):
    """Leaves run `a` as a kill after step 17 would: its logs are ahead of its newest checkpoint."""
    fit(*arguments, "save_interval=12ba", "save_num_checkpoints_to_keep=-1", "--pause-at=17ba", code=75)
    Path("a/checkpoints/ep1-ba17-rank0").unlink()
