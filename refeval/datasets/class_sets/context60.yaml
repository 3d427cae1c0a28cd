# PASCAL Context with its background, in the order of mmsegmentation's labels.
version: 1
names: [
  background, aeroplane, bag, bed, bedclothes, bench, bicycle, bird, boat, book, bottle, building,
  bus, cabinet, car, cat, ceiling, chair, cloth, computer, cow, cup, curtain, dog, door, fence,
  floor, flower, food, grass, ground, horse, keyboard, light, motorbike, mountain, mouse, person,
  plate, platform, pottedplant, road, rock, sheep, shelves, sidewalk, sign, sky, snow, sofa, table,
  track, train, tree, truck, tvmonitor, wall, water, window, wood,
]
without_background: context59
