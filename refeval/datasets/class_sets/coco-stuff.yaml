# COCO-Stuff 164K: 80 things and 91 kinds of stuff.
version: 1
names: [
  person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
  stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra,
  giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite,
  baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork,
  knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut,
  cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard,
  cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear,
  hair drier, toothbrush, banner, blanket, branch, bridge, building-other, bush, cabinet, cage,
  cardboard, carpet, ceiling-other, ceiling-tile, cloth, clothes, clouds, counter, cupboard,
  curtain, desk-stuff, dirt, door-stuff, fence, floor-marble, floor-other, floor-stone, floor-tile,
  floor-wood, flower, fog, food-other, fruit, furniture-other, grass, gravel, ground-other, hill,
  house, leaves, light, mat, metal, mirror-stuff, moss, mountain, mud, napkin, net, paper, pavement,
  pillow, plant-other, plastic, platform, playingfield, railing, railroad, river, road, rock, roof,
  rug, salad, sand, sea, shelf, sky-other, skyscraper, snow, solid-other, stairs, stone, straw,
  structural-other, table, tent, textile-other, towel, tree, vegetable, wall-brick, wall-concrete,
  wall-other, wall-panel, wall-stone, wall-tile, wall-wood, water-other, waterdrops, window-blind,
  window-other, wood,
]
numberings:
  prepared: {ids: 0-170, void: 255, suffix: _labelTrainIds}
  raw:  # Its own maps, which skip the 11 things that COCO never labelled.
    ids: [0-10, 12-24, 26-27, 30-43, 45-64, 66, 69, 71-81, 83-89, 91-181]
    void: 255
  category-ids:  # Those of its JSON files, which Detectron2's results have too.
    ids: [1-11, 13-25, 27-28, 31-44, 46-65, 67, 70, 72-82, 84-90, 92-182]
    void: [0, 183, 255]
