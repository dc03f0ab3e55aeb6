"""The columns of a table of labels, which holds the truth about each event of a simulated trace.

`visibility` fills the table in, and docs/physics/otdr.md says what each column means. NaN stands for none.
"""

# The first five are also the first five columns of a network's rows, so `network` names their indices.
LABELS = (
    "branch",
    "position_m",
    "kind",
    "true_loss_db",
    "reflectance_db",
    "apparent_loss_db",
    "snr_db",
    "visible",
    "peak_visible",
    "clear_m",
)
APPARENT_LOSS_DB, SNR_DB, VISIBLE, PEAK_VISIBLE, CLEAR_M = range(5, 10)
