# LoveDA. Its background is a class, and 0 means "no data".
version: 1
names: [background, building, road, water, barren, forest, agricultural]
palette: [
  [255, 255, 255], [255, 0, 0], [255, 255, 0], [0, 0, 255], [159, 129, 183], [0, 255, 0],
  [255, 195, 128],
]
void_colours: [[0, 0, 0]]
numberings:
  raw: {ids: 1-7, void: 0}
  prepared: {ids: 0-6, void: [7, 255]}
