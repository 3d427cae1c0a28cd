# refeval score -c configs/score.yaml
# Every flag and every setting is a key. A flag beats this file. Paths start from this file's folder.
version: 1

predictions: ../examples/boxes.jsonl  # a file, a list of files, or a folder of shards
# truth: annotations.json             # if the rows do not hold it
name: example

# Columns are found by their usual names. Name the others; dots go inside a column.
# field:
#   prediction: result.text
#   width: size.0
#   truth: none        # use the annotations' truth, not the rows' own
# columns: [id, prediction, truth]  # for a table without a header
# join: position       # the predictions and the truth are in the same order
# repeats: last        # a run was appended to another

# How the model's numbers map to the image.
coords: auto        # or pixels, 0-1, 0-100, 0-1000, or a model: qwen2.5-vl, gemini, ...
# max_pixels: 1003520  # Qwen2.5-VL's resize
# input_size: 840      # pixels of a fixed input; 840 or 1024x768
# pad: center          # the image was padded to a square; or corner
# truth_format: xywh   # true boxes are x, y, width, height

by: [width]         # more slices; split is always given
require:            # exit 1 unless each holds
  - ACC@0.5>=80%
  - testA:ACC@0.5.low>=0.7
  - n>=300
  - unparsed<=2%
  # - "*:ACC@0.5>=0.7"           # in every split; an absent one fails
  # - signature=truth:7864c938   # the same truth as before
strict: false       # true: a warning fails too
format: table
# out: ../runs/example
# write_config: ../pinned.yaml  # this run's settings, with each guess as it was made
