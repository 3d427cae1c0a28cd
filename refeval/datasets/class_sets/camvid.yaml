# CamVid's 11 classes, as SegNet's copy numbers and draws them.
version: 1
names: [sky, building, pole, road, pavement, tree, signsymbol, fence, car, pedestrian, bicyclist]
palette: [
  [128, 128, 128], [128, 0, 0], [192, 192, 128], [128, 64, 128], [60, 40, 222], [128, 128, 0],
  [192, 128, 128], [64, 64, 128], [64, 0, 128], [64, 64, 0], [0, 128, 192],
]
void_colours: [[0, 0, 0]]
ignore: [11, 255]
