model: colours.lobula
head: yolov8
labels: {0: red, 1: 'gr''een', 2: "bl\u00e9"}
outputs: [output0]
size: 64x32
stride: 8
keypoints: [17, 3]
min_face: 20
anchors: [[10, 13], &a [16, 30], *a]
resize: letterbox
place: top-left
pad: full
fill: 114
crop_fraction: 0.9
color: bgr
mean: [1, 2.5, 3]
std: 255
conf: 0.5
iou: 0.4
max_detections: 10
