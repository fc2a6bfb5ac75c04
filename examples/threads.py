"""One model serves four threads: threads.py MODEL PICTURE..."""

import sys
from concurrent.futures import ThreadPoolExecutor

import lobula

source, *pictures = sys.argv[1:]
model = lobula.load(source)
with ThreadPoolExecutor(4) as pool:
    for result in pool.map(lambda picture: model(picture), pictures):
        print(result.path, *result.names)
