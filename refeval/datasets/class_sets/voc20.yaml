# PASCAL VOC 2012 without its background, as open-vocabulary papers score it.
version: 1
names: [
  aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse,
  motorbike, person, pottedplant, sheep, sofa, train, tvmonitor,
]
palette: voc
numberings:
  raw: {ids: 1-20, void: [0, 255]}
  prepared: {ids: 0-19, void: [20, 255]}
