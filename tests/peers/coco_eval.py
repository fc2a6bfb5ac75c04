"""Checks `lobula eval` against pycocotools: every figure to 0.001, and the zoo's mAP to 0.005.

    python tests/peers/coco_eval.py [--device cuda] [--only seeded|zoo]

It needs pycocotools, a built lobula, and for the zoo's part $LOBULA_ZOO or ../shared/zoo.
"""

import argparse
import contextlib
import io
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
LOBULA = os.environ.get("LOBULA", str(ROOT / "build/bin/lobula"))
ZOO = Path(os.environ.get("LOBULA_ZOO", ROOT.parent / "shared/zoo"))
WIDTH, HEIGHT = 320, 240


def lobula_eval(*arguments: str | Path) -> Json:
    done = subprocess.run([LOBULA, "eval", "--json", *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    report: Json = json.loads(done.stdout)
    return report


def largest_difference(report: Json, labels: Path, results: Path, measure: str) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(labels))
        peer = COCOeval(truth, truth.loadRes(str(results)), measure)
        peer.evaluate()
        peer.accumulate()
        peer.summarize()
    ours = [-1 if value is None else value for name, value in report[measure].items() if name != "classes"]
    return max(abs(a - float(b)) for a, b in zip(ours, peer.stats, strict=True))


def seeded_shapes(box: list[float], seed: int, noise: float, rng: random.Random) -> Json:
    """A box, polygons that cross themselves and the picture's edge, and keypoints: the same for one seed, plus noise."""
    own = random.Random(seed)

    def point() -> list[float]:
        return [round(box[i] + box[i + 2] * (own.random() + rng.gauss(0, noise)), 1) for i in (0, 1)]

    return {
        "bbox": [max(round(side + rng.gauss(0, noise * box[2 + i % 2])), 1) for i, side in enumerate(box)],
        "segmentation": [[x for _ in range(own.randint(3, 8)) for x in point()] for _ in range(own.randint(1, 2))],
        "keypoints": [x for _ in range(17) for x in (*point(), own.choice([0, 1, 2]) if seed % 7 else 0)],
    }


def compressed(polygons: list[list[float]]) -> Json:
    encoded = masks.merge(masks.frPyObjects(polygons, HEIGHT, WIDTH))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def seeded_case(seed: int) -> tuple[Json, list[Json]]:
    """Has crowds, tied scores, areas on the borders of the sizes, empty pictures, and over 100 results of a class."""
    rng = random.Random(seed)
    images = [{"id": number, "width": WIDTH, "height": HEIGHT} for number in rng.sample(range(1, 200), 12)]
    annotations: list[Json] = []
    results: list[Json] = []
    for image in images:
        for _ in range(rng.choice([0, 3, 10])):
            side = rng.choice([12, 32, 60, 96, 150])
            box = [rng.uniform(-10, WIDTH - side + 10), rng.uniform(-10, HEIGHT - side + 10), side, side]
            place: Json = {"image_id": image["id"], "category_id": rng.choice([2, 5, 9])}
            shape_seed = rng.randrange(10**6)
            label = place | seeded_shapes(box, shape_seed, 0, rng)
            label |= {"id": len(annotations) + 1, "area": side * side, "iscrowd": int(rng.random() < 0.1)}
            label["num_keypoints"] = sum(v > 0 for v in label["keypoints"][2::3])
            if label["iscrowd"]:
                label["segmentation"] = compressed(label["segmentation"])
            annotations.append(label)
            for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 110])):
                result = place | seeded_shapes(box, shape_seed, rng.choice([0.01, 0.03, 0.1]), rng)
                results.append(
                    result | {"segmentation": compressed(result["segmentation"]), "score": rng.randint(1, 20) / 20}
                )
    categories = [{"id": number, "name": str(number)} for number in (9, 2, 5, 11)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}, results


def check_seeded(folder: Path) -> bool:
    passed = True
    labels, results = folder / "labels.json", folder / "results.json"
    for seed in range(3):
        truth, found = seeded_case(seed)
        labels.write_text(json.dumps(truth))
        for measure, key in (("bbox", "bbox"), ("segm", "segmentation"), ("keypoints", "keypoints")):
            results.write_text(
                json.dumps([{k: r[k] for k in ("image_id", "category_id", "score", key)} for r in found])
            )
            report = lobula_eval("--results", results, "--coco", labels)
            difference = largest_difference(report, labels, results, measure)
            print(f"seed {seed} {measure:<9} mAP {report['mAP50_95']:.4f}, from pycocotools {difference:.1e}")
            passed &= difference <= 0.001 and 0.01 < report["mAP50_95"] < 0.99
    return passed


def check_zoo(folder: Path, options: list[str], wanted: str) -> bool:
    passed = True
    reports: dict[str, Json] = {}
    results = folder / "results.json"
    for expected in json.loads((ZOO / "coco/expected/map.json").read_text())["results"]:
        model, measure = expected["model"], expected["iou_type"]
        if expected["multi_label"] or wanted not in model:
            continue
        labels = ZOO / "coco" / ("person_keypoints.json" if measure == "keypoints" else "instances.json")
        if model not in reports:
            source = ZOO / (model if model.endswith(".onnx") else model + ".cfg")
            reports[model] = lobula_eval(
                source, "--coco", labels, "--images", ZOO / "coco/images", "--save", results, *options
            )
        figures = reports[model][measure]
        difference = largest_difference(reports[model], labels, results, measure)
        print(
            f"{model:<26} {measure:<9} mAP {figures['AP']:.4f} (expected {expected['mAP50_95']:.4f}), "
            f"mAP50 {figures['AP50']:.4f} ({expected['mAP50']:.4f}), from pycocotools {difference:.1e}"
        )
        off = max(abs(figures["AP"] - expected["mAP50_95"]), abs(figures["AP50"] - expected["mAP50"]))
        passed &= difference <= 0.001 and off <= 0.005
    return passed and bool(reports)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["seeded", "zoo"])
    parser.add_argument("--model", default="", help="only the zoo's models whose names hold this")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        passed = arguments.only == "zoo" or check_seeded(Path(folder))
        passed &= arguments.only == "seeded" or check_zoo(Path(folder), options, arguments.model)
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
