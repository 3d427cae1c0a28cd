# PASCAL VOC 2012, with its background.
version: 1
names: [
  background, aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog,
  horse, motorbike, person, pottedplant, sheep, sofa, train, tvmonitor,
]
palette: voc
without_background: voc20
