"""The border stage, which trains the compact U-Net and the fusion network through the chains.

It is not in the paper. A sample is a *window*: a sequence of frames with their rims hidden. It is
steadied, some tiles of its border are drawn, and those are compared with the hidden truth.

    windows      Makes a sample, with the help of `true_tiles` and `teacher`.
    forward      Aligns its pairs, and draws its tiles.
    loss         Compares them with the truth.
    validation   Scores them as the true-border test does.
"""

from ovs_jax.training.stages.border import forward, loss, validation, windows
from ovs_jax.training.stages.stage import Diagnostics, Stage

STAGE = Stage(
    networks=("fine", "fusion"),
    network_setting="fusion.network",
    draw_sample=windows.draw_window,
    predict=forward.predict,
    loss=loss.border_loss,
    validation=validation.VALIDATION,
    diagnostics=Diagnostics(loss.count_pixels),
    takes_sequences=True,
    select=forward.select_outputs,
    precompute=forward.with_fixed_flows,
)
