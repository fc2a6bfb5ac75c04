"""Scores `lobula track`, with its defaults, by motmetrics, and checks that it beats SORT's MOTA.

    python tests/peers/mot_scores.py [FLAGS OF lobula track]

It needs motmetrics, a built lobula, and $LOBULA_ZOO or ../shared/zoo.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import motmetrics
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
LOBULA = os.environ.get("LOBULA", str(ROOT / "build/bin/lobula"))
ZOO = Path(os.environ.get("LOBULA_ZOO", ROOT.parent / "shared/zoo"))
# Of abewley/sort with its defaults, on the same detections.
SORT_MOTA = {"TUD-Campus": 62.7, "TUD-Stadtmitte": 71.7}
METRICS = ["mota", "idf1", "num_false_positives", "num_misses", "num_switches"]


def score(sequence: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "tracks.txt"
        subprocess.run([LOBULA, "track", sequence / "det.txt", "-o", output, *sys.argv[1:]], check=True)
        tracks = motmetrics.io.loadtxt(output)
    truth = motmetrics.io.loadtxt(sequence / "gt.txt", min_confidence=1)
    events = motmetrics.utils.compare_to_groundtruth(truth, tracks, "iou", distth=0.5)
    return list(motmetrics.metrics.create().compute(events, metrics=METRICS).iloc[0])


def main() -> int:
    # motmetrics 1.4 calls a function that NumPy 2 no longer has.
    vars(np)["asfarray"] = lambda values: np.asarray(values, dtype=float)
    beaten = True
    for name, sort_mota in SORT_MOTA.items():
        mota, idf1, false, missed, switches = score(ZOO / "mot" / name)
        print(
            f"{name:15} MOTA {100 * mota:.1f} (SORT {sort_mota})  IDF1 {100 * idf1:.1f}  "
            f"{false:.0f} false, {missed:.0f} missed, {switches:.0f} switches"
        )
        beaten &= round(100 * mota, 1) > sort_mota
    return 0 if beaten else 1


if __name__ == "__main__":
    sys.exit(main())
