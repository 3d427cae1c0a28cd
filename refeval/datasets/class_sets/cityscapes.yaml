# The 19 classes on which Cityscapes is scored, in the order of their train ids.
version: 1
names: [
  road, sidewalk, building, wall, fence, pole, traffic light, traffic sign, vegetation, terrain,
  sky, person, rider, car, truck, bus, train, motorcycle, bicycle,
]
palette: [
  [128, 64, 128], [244, 35, 232], [70, 70, 70], [102, 102, 156], [190, 153, 153], [153, 153, 153],
  [250, 170, 30], [220, 220, 0], [107, 142, 35], [152, 251, 152], [70, 130, 180], [220, 20, 60],
  [255, 0, 0], [0, 0, 142], [0, 0, 70], [0, 60, 100], [0, 80, 100], [0, 0, 230], [119, 11, 32],
]
# Those of the classes that it ignores. Its "polegroup" has the colour of "pole", and passes for it.
void_colours: [
  [0, 0, 0], [111, 74, 0], [81, 0, 81], [250, 170, 160], [230, 150, 140], [180, 165, 180],
  [150, 100, 100], [150, 120, 90], [0, 0, 90], [0, 0, 110],
]
numberings:
  train-ids: {ids: 0-18, void: [255, 19], suffix: _labelTrainIds}
  label-ids:
    ids: [7-8, 11-13, 17, 19-28, 31-33]
    void: [255, -1, 0-6, 9-10, 14-16, 18, 29-30]
    suffix: _labelIds
    # In iIoU_category alone, its script takes a predicted caravan or trailer for a vehicle.
    void_in_category: {29: vehicle, 30: vehicle}
categories:
  flat: [road, sidewalk]
  construction: [building, wall, fence]
  object: [pole, traffic light, traffic sign]
  nature: [vegetation, terrain]
  sky: [sky]
  human: [person, rider]
  vehicle: [car, truck, bus, train, motorcycle, bicycle]
instance_sizes:
  person: 3462.4756337644
  rider: 3930.4788056518
  car: 12794.0202738185
  truck: 27855.1264367816
  bus: 35732.1511111111
  train: 67583.7075812274
  motorcycle: 6298.7200839748
  bicycle: 4672.3249222261
