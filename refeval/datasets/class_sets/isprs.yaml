# ISPRS Potsdam and Vaihingen. The eroded labels have black along each boundary.
version: 1
names: [impervious surface, building, low vegetation, tree, car, clutter]
palette: [[255, 255, 255], [0, 0, 255], [0, 255, 255], [0, 255, 0], [255, 255, 0], [255, 0, 0]]
void_colours: [[0, 0, 0]]
numberings:
  raw: {ids: 1-6, void: 0}  # By mmsegmentation.
  prepared: {ids: 0-5, void: [6, 255]}
papers_mean_over: 0-4
