"""Lists the objects in a picture, and draws them: detect.py MODEL PICTURE DRAWN"""

import sys

import lobula

source, picture, drawn = sys.argv[1:]
result = lobula.load(source)(picture, conf=0.5)
for name, score, box in zip(result.names, result.scores, result.boxes, strict=True):
    print(f"{name} {score:.2f} {box.round().tolist()}")
result.save(drawn)
