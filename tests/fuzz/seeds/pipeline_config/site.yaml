model: {file: m.onnx, conf: 0.4, size: 640x384, precision: fp16, head: yolov8}
sources:
  - walk.mp4
  - &door
    name: door
    address: rtsp://admin:$${SECRET}@camera/1?token=a
    fps: 5
    zones: [{name: porch, polygon: [[0, 0], [9, 0], [9, 9.5]], max-dwell: 30, classes: person}]
    lines: [{ends: [[1, 2], [3, 4]], direction: up}]
  - {<<: *door, name: hall}
filter: {classes: [person], conf: {person: 0.6}, min_size: 4, max_size: [90, 90]}
tracking: {coast: 1}
second_models: [{file: n.onnx, classes: 0}]
votes: {yes: helmet, no: [head, 2], needed: 3}
video: {blur: [face], codec: H265, colours: {0: [255, 0, 0]}}
rtsp: {port: 8554, path: a}
record: [a.mp4, {file: b.mkv, source: door}]
clips: {folder: clips, quota: 1.5 GB}
chunks: {folder: chunks, period: 3}
mqtt: {host: broker, ca_file: ca.pem}
