# refeval wrote this file, and leaves it alone once you edit it. Checksum: a815df97
version: 1
written_by: refeval 0.1.0
predictions: ../replies.jsonl
dataset: ../dataset.yaml
split:
- val
task: box
field:
  prediction: prediction
  truth.height: height
  truth.image: image
  truth.query: query
  truth.split: split
  truth.truth: truth
  truth.width: width
truth_format: xyxy
coords: 0-1000
prediction_format: xyxy
pad: none
