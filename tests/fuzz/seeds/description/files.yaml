model: detector.cfg
labels:
  - cat
  - dog
size: 64
pad: minimal
