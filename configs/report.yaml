# refeval report -c configs/report.yaml
# Files of predictions are scored first, so the keys of score.yaml work here too.
version: 1

runs: [../examples/boxes.jsonl]  # saved runs or predictions; several make one table
worst: 3                         # also show the worst samples
# id: ex-3                       # or one sample, step by step
format: markdown                 # table, json, markdown, csv, latex, junit or html
# images: ../images              # pictures for the HTML gallery
require: ["ACC@0.5>=80%"]
