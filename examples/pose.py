"""Lists the keypoints that are visible on each person: pose.py MODEL PICTURE"""

import sys

import lobula

source, picture = sys.argv[1:]
result = lobula.load(source)(picture)
if result.keypoints is None:
    sys.exit(f"{source} finds no keypoints")
for person, keypoints in enumerate(result.keypoints):
    for joint, (x, y, score) in enumerate(keypoints):
        if score > 0.5:
            print(f"person {person}, joint {joint}: {x:.0f} {y:.0f}")
