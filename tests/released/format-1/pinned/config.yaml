# refeval wrote this file, and leaves it alone once you edit it. Checksum: f2be52ec
version: 1
written_by: refeval 0.1.0
predictions: replies.jsonl
coords: 0-1000
by:
- kind
require:
- n==2
- ACC@0.5>=50%
task: box
field:
  height: height
  id: id
  prediction: response
  truth: truth
  width: width
truth_format: xyxy
prediction_format: xyxy
pad: none
center: prediction-in-truth
