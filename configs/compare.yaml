# refeval compare -c configs/compare.yaml
version: 1

runs:                            # the baseline, then the others
  - ../examples/boxes.jsonl
  - ../examples/boxes-tuned.jsonl
partial: false                   # true: compare on the samples in common
fail_on_regression: [ACC@0.5]    # exit 1 only if it is significantly worse
require: ["IoU>=-0.01"]          # here a gate bounds the difference
